"""`tune`: a search in a run folder, which ends with the best model and its settings."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras_tuner

from keras_seld.config import Config
from keras_seld.datasets.loading import Datasets, with_datasets
from keras_seld.models.copies import with_precision
from keras_seld.training.compiling import UserParts
from keras_seld.training.folder import RunFolder
from keras_seld.training.preparation import starting_point
from keras_seld.tuning.hypermodel import SELDHyperModel
from keras_seld.tuning.tuners import atomic_saves, failure_cause, make_tuner
from keras_seld.tuning.workers import LOOPBACK, oracle_variables, run_workers
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike


@dataclass(frozen=True)
class TrialResult:
    """One finished trial of a search.

    Attributes:
        trial: Its name in keras-tuner.
        seld_score: Its best validation SELD score.
        epochs: The epoch in which it reached that score.
        parameters: The number of weights in its model.
        values: The value of each searched setting, by its dotted key.

    Example:
        >>> keras_seld.TrialResult("0", 0.3, 9, 600_000, {"model.hidden_dim": 64}).seld_score
        0.3
    """

    trial: str
    seld_score: float
    epochs: int
    parameters: int
    values: dict[str, Any]


@dataclass(frozen=True)
class SearchResult:
    """What `tune` returns. `print` shows it as a table.

    Attributes:
        trials: A `TrialResult` for each finished trial, the best first.
        failures: Why each of the other trials failed, by its name.
        best_config: The `Config` of the best trial, which `train` accepts.

    Example:
        >>> trial = keras_seld.TrialResult("0", 0.3, 9, 600_000, {"model.hidden_dim": 64})
        >>> print(keras_seld.SearchResult([trial], {}, None))
        rank  trial  SELD score  best epoch  parameters  hidden_dim
           1      0       0.300           9     600,000          64
    """

    trials: list[TrialResult]
    failures: dict[str, str]
    best_config: Config | None

    def __str__(self) -> str:
        if not self.trials:
            return "This worker's part of the search is done."
        keys = [key.split(".")[1] for key in self.trials[0].values]
        rows = [["rank", "trial", "SELD score", "best epoch", "parameters", *keys]]
        for rank, result in enumerate(self.trials, 1):
            values = [
                f"{v:.3g}" if isinstance(v, float) else str(v) for v in result.values.values()
            ]
            score, size = f"{result.seld_score:.3f}", f"{result.parameters:,}"
            rows.append([str(rank), result.trial, score, str(result.epochs), size, *values])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join(lines + [f"trial {n} failed: {why}" for n, why in self.failures.items()])


def tune(
    datasets: Datasets,
    out: PathLike,
    config: Config | None = None,
    *,
    workers: int = 1,
    overwrite: bool = False,
) -> SearchResult:
    """Search for the settings with the best validation SELD score.

    It leaves the best trial's model as `out/model.keras`, and its settings as `out/best.toml`.
    The same call resumes a search that was stopped, and more trials extend it.

    Args:
        datasets: One or more dataset folders. Their test recordings are never trained or scored on.
        out: The run folder.
        config: The `Config`. Its `search` table chooses the tuner, the number of trials and the
            space. Defaults to a random search of ten trials for the paper's model.
        workers: How many processes run trials at the same time. Defaults to 1.
        overwrite: Whether to discard a search that is in the folder. Defaults to `False`.

    Returns:
        A `SearchResult`.

    Raises:
        SELDError: If the data has faults, the folder holds another run, or every trial fails.

    Example:
        >>> space = {"model": {"filters": [[4, 4, 4]], "hidden_dim": [8, 16], "num_blocks": [1]}}
        >>> config = keras_seld.Config(
        ...     model={"name": "crnn"},
        ...     training={"epochs": 1, "optimizer": "adamw"},
        ...     search={"trials": 1, "space": space},
        ... )
        >>> len(keras_seld.tune("dataset", "search", config).trials)
        1
    """
    folder = RunFolder(Path(out), "tune", overwrite=overwrite)
    config = folder.in_stored_format(with_datasets(config or Config(), datasets))
    if workers < 1:
        raise SELDError(f"workers must be 1 or more, not {workers}")
    if config.search.tuner == "hyperband" and config.training.minutes:
        raise SELDError("hyperband counts epochs, so training.minutes cannot be set")
    if role := os.environ.get("KERASTUNER_TUNER_ID"):
        os.environ.update(oracle_variables(os.environ.get("KERASTUNER_ORACLE_IP", LOOPBACK)))
        if "chief" not in role:
            run_trials(SELDHyperModel(folder.with_stored_split(config)), folder.path)
            return SearchResult([], {}, None)

    config, _, inputs = starting_point(config)
    with folder.held(config, inputs=inputs):
        hypermodel = SELDHyperModel(folder.with_stored_split(config))
        folder.begin(config, hypermodel.corpus, UserParts())
        if workers > 1 and not role:
            run_workers(folder.path, workers)
        return _conclude(run_trials(hypermodel, folder.path), hypermodel, folder)


def run_trials(hypermodel: SELDHyperModel, folder: Path) -> keras_tuner.Tuner:
    """Run the trials that are left, or serve them as the chief."""
    tuner = make_tuner(hypermodel, folder)
    try:
        with atomic_saves():
            tuner.search(verbose=0)
    except RuntimeError as error:
        if "consecutive failures" not in str(error):
            raise
        cause = failure_cause(tuner.oracle.trials[tuner.oracle.end_order[-1]])
        raise SELDError(f"trial after trial failed, the last because {cause}") from None
    return tuner


def _conclude(
    tuner: keras_tuner.Tuner, hypermodel: SELDHyperModel, folder: RunFolder
) -> SearchResult:
    trials = tuner.oracle.trials.values()
    failures = {t.trial_id: failure_cause(t) for t in trials if t.status != "COMPLETED"}
    ranked = sorted(
        (trial for trial in trials if trial.status == "COMPLETED"),
        key=lambda trial: (trial.score, trial.metrics.get_best_value("val_loss")),
    )
    if not ranked:
        causes = [f"trial {number}: {cause}" for number, cause in failures.items()]
        raise SELDError("\n".join(["every trial failed", *causes]))

    model = tuner.load_model(ranked[0])
    best = hypermodel.trial_config(ranked[0].hyperparameters)
    model = hypermodel.fitted_model(model) if best.training.fit_decoding else with_precision(model)
    with folder.write(folder.path / "model.keras") as draft:
        model.save(draft)
    best = Config.parse({key: value for key, value in best.to_dict().items() if key != "search"})
    folder.write_text(folder.path / "best.toml", best.to_toml())
    results = [
        TrialResult(
            trial.trial_id,
            trial.score,
            trial.hyperparameters.values.get("tuner/initial_epoch", 0) + trial.best_step + 1,
            hypermodel.parameters(hypermodel.trial_config(trial.hyperparameters)),
            hypermodel.trial_values(trial.hyperparameters),
        )
        for trial in ranked
    ]
    return SearchResult(results, failures, best)
