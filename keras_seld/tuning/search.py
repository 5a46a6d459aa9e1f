"""`tune`: a search in a run folder, which ends with the best model and its settings."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras_tuner

from keras_seld.config import Config
from keras_seld.datasets.loading import Datasets, with_datasets
from keras_seld.models import save_model, with_precision
from keras_seld.training.decoding import store_decoding
from keras_seld.training.folder import RunFolder
from keras_seld.training.preparation import starting_point
from keras_seld.training.validation import Validation
from keras_seld.tuning.hypermodel import SELDHyperModel
from keras_seld.tuning.tuners import failure_cause, make_tuner
from keras_seld.tuning.workers import LOOPBACK, run_workers
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike, write_text

_RESULTS = ("trials", "model.keras", "best.toml")


@dataclass(frozen=True)
class TrialResult:
    trial: str
    seld_score: float
    epochs: int
    parameters: int
    values: dict[str, Any]


@dataclass(frozen=True)
class SearchResult:
    """The trials, best first, and why any others failed. `print` shows them as a table."""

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
        datasets: Dataset folders. Their test recordings are never opened.
        out: The run folder.
        config: Its `search` table chooses the tuner, the number of trials and the space.
        workers: How many processes run trials at the same time.
        overwrite: Whether to discard a search that is in the folder.
    """
    out, config = Path(out), with_datasets(config or Config(), datasets)
    if workers < 1:
        raise SELDError(f"workers must be 1 or more, not {workers}")
    if config.search.tuner == "hyperband" and config.training.minutes:
        raise SELDError("hyperband counts epochs, so training.minutes cannot be set")
    if role := os.environ.get("KERASTUNER_TUNER_ID"):
        os.environ.setdefault("KERASTUNER_ORACLE_IP", LOOPBACK)
        if "chief" not in role:
            run_trials(SELDHyperModel(config), out)
            return SearchResult([], {}, None)

    config, _, inputs = starting_point(config)
    folder = RunFolder(out, "tune", _RESULTS, limits=["search.trials"])
    with folder.held(config, overwrite=overwrite, inputs=inputs):
        hypermodel = SELDHyperModel(config)
        folder.begin(config, hypermodel.corpus)
        if workers > 1 and not role:
            run_workers(out, workers)
        return _conclude(run_trials(hypermodel, out), hypermodel, out)


def run_trials(hypermodel: SELDHyperModel, folder: Path) -> keras_tuner.Tuner:
    """Run the trials that are left, or serve them as the chief."""
    tuner = make_tuner(hypermodel, folder)
    try:
        tuner.search(verbose=0)
    except RuntimeError as error:
        if "consecutive failures" not in str(error):
            raise
        cause = failure_cause(tuner.oracle.trials[tuner.oracle.end_order[-1]])
        raise SELDError(f"trial after trial failed, the last because {cause}") from None
    return tuner


def _conclude(tuner: keras_tuner.Tuner, hypermodel: SELDHyperModel, out: Path) -> SearchResult:
    trials = tuner.oracle.trials.values()
    failures = {t.trial_id: failure_cause(t) for t in trials if t.status != "COMPLETED"}
    ranked = sorted(
        (trial for trial in trials if trial.status == "COMPLETED"),
        key=lambda trial: (trial.score, trial.metrics.get_best_value("val_loss")),
    )
    if not ranked:
        causes = [f"trial {number}: {cause}" for number, cause in failures.items()]
        raise SELDError("\n".join(["every trial failed", *causes]))

    model = with_precision(tuner.load_model(ranked[0]), "float32")
    best = hypermodel.trial_config(ranked[0].hyperparameters)
    if best.training.fit_decoding:
        store_decoding(
            model, Validation(model, hypermodel.corpus.split("validation"), overlap=True)
        )
    save_model(model, out / "model.keras")
    best = Config.parse({key: value for key, value in best.to_dict().items() if key != "search"})
    write_text(out / "best.toml", best.to_toml())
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
