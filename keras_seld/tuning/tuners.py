"""keras-tuner's three tuners, set up for a run folder."""

import io
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import keras_tuner
from keras_tuner.src import config as tuner_config
from keras_tuner.src import utils as tuner_utils
from keras_tuner.src.engine.trial import Trial

from keras_seld.tuning.hypermodel import DEFAULT_TRIAL_EPOCHS, SELDHyperModel
from keras_seld.utils.files import write_text
from keras_seld.utils.progress import log

_DEFAULT_TRIALS = 10
_MOST_FAILURES_IN_A_ROW = 5


def make_tuner(hypermodel: SELDHyperModel, folder: Path) -> keras_tuner.Tuner:
    """The config's tuner, which takes up the trials that are in the folder already."""
    config = hypermodel.config
    trials = config.search.trials
    options: dict[str, Any] = {"max_trials": trials or _DEFAULT_TRIALS}
    base = {
        "random": keras_tuner.RandomSearch,
        "bayesian": keras_tuner.BayesianOptimization,
        "hyperband": keras_tuner.Hyperband,
    }[config.search.tuner]
    if base is keras_tuner.Hyperband:
        options = {"max_epochs": config.training.epochs or DEFAULT_TRIAL_EPOCHS}
    elif base is keras_tuner.BayesianOptimization:
        # Its default, three random trials for each setting, would be the whole search.
        options["num_initial_points"] = max(options["max_trials"] // 3, 2)
    tuner_config.DEBUG = False  # or it prints a traceback for each failed trial
    with redirect_stdout(io.StringIO()):
        tuner = type(base.__name__, (_Reporting, base), {})(
            hypermodel,
            objective=hypermodel.objective,
            seed=config.seed + 1,  # 0 would mean unseeded
            directory=str(folder),
            project_name="trials",
            max_consecutive_failed_trials=_MOST_FAILURES_IN_A_ROW,
            **options,
        )
    if not tuner._is_worker():
        oracle = tuner.oracle
        oracle.max_trials = options.get("max_trials", trials)
        # A chief saves a trial's end while it still lists it as running, and would repeat it.
        oracle._retry_queue = [key for key in oracle._retry_queue if key not in oracle.end_order]
        # A kill can also come between the saving of a new trial and that of the list of trials.
        oracle.trials = {key: oracle.trials[key] for key in oracle.start_order}
    return tuner


@contextmanager
def atomic_saves() -> Iterator[None]:
    """keras-tuner rewrites its state in place, and a kill in that moment would lose the search."""

    def save_json(path: str, state: Any) -> str:
        write_text(Path(path), text := json.dumps(state))
        return text

    original, tuner_utils.save_json = tuner_utils.save_json, save_json
    try:
        yield
    finally:
        tuner_utils.save_json = original


def failure_cause(trial: Trial) -> str:
    """The last line of a failed trial's traceback."""
    return (trial.message or "no score").strip().splitlines()[-1].split("SELDError: ")[-1]


class _Reporting(keras_tuner.Tuner):
    """One line for each trial, and the same state whether it runs alone or as the chief."""

    def _get_tuner_fname(self) -> str:
        name = f"worker-{self.tuner_id}" if self._is_worker() else "tuner"
        return str(Path(self.project_dir) / f"{name}.json")

    def pre_create_trial(self) -> None:
        if self._is_worker():
            time.sleep(0.2)  # a worker that waits for Hyperband's next round asks in a loop

    def on_trial_begin(self, trial: Trial) -> None:
        self.save()  # a search that is killed in its first trial resumes, too

    def on_trial_end(self, trial: Trial) -> None:
        if trial.status == "COMPLETED":
            metrics = self.oracle.get_trial(trial.trial_id).metrics
            outcome = (
                f"validation SELD score {metrics.get_best_value(self.oracle.objective.name):.3f}"
            )
        else:
            outcome = f"failed: {failure_cause(trial)}"
        log(f"trial {trial.trial_id}: {outcome}")
        super().on_trial_end(trial)
