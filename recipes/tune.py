"""Search with a tuner of your own: python tune.py SETTINGS.toml RUN DATASET..."""

import sys
from pathlib import Path

import keras_tuner

import keras_seld

settings, run, *datasets = map(Path, sys.argv[1:])
config = keras_seld.Config.load(settings)
hypermodel = keras_seld.SELDHyperModel(config, datasets)
tuner = keras_tuner.BayesianOptimization(
    hypermodel,
    objective=hypermodel.objective,
    max_trials=config.search.trials or 30,
    num_initial_points=10,
    seed=1,
    directory=run,
    project_name="trials",
)
tuner.search()

best = hypermodel.trial_config(tuner.get_best_hyperparameters()[0])
(run / "best.toml").write_text(best.to_toml(), encoding="utf-8")
print(f"The best settings are in {run / 'best.toml'}")
