"""The folder of a run: held by one process at a time, and never taken over by another run."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from keras_seld.config import Config
from keras_seld.datasets.layouts import SPLITS
from keras_seld.datasets.loading import Corpus
from keras_seld.labels.files import write_labels
from keras_seld.training.compiling import UserParts
from keras_seld.training.identity import start_difference
from keras_seld.utils.errors import SELDError, warn
from keras_seld.utils.files import read_text
from keras_seld.utils.outputs import OutputFolder

RUN_FORMAT_VERSION = 2

_WITHOUT_EFFECT = (
    "data.datasets",
    "data.cache_dir",
    "data.workers",
    "data.check_directions",
    "training.tensorboard",
)
_LIMITS = {
    "train": ("training.epochs", "training.minutes", "training.patience"),
    "tune": ("search.trials",),
}
"""The settings that may change, to extend a run."""

_RESULTS = {
    "train": ("model.keras", "checkpoint.npz", "log.csv", "curves.png"),
    "tune": ("model.keras", "best.toml"),
}
_TUNER_FILES = (
    *("trials/oracle.json", "trials/tuner.json", "trials/chief.log", "trials/worker[0-9-]*.json"),
    *("trials/worker[0-9]*.log", "trials/trial_*/trial.json", "trials/trial_*/build_config.json"),
    "trials/trial_*/checkpoint.weights.h5",
)
"""keras-tuner and its processes write these themselves, so they are known by their names."""


class RunFolder(OutputFolder):
    """`run.json` says which run the folder belongs to: its command, settings, data and network.

    Args:
        path: The folder.
        action: "train" or "tune".
        overwrite: Whether a run that is in the folder is to be discarded.
    """

    def __init__(self, path: Path, action: str, *, overwrite: bool = False) -> None:
        super().__init__(path, "train or tune")
        self._action, self._overwrite = action, overwrite
        self._run_file, self._config_file = path / "run.json", path / "config.toml"

    def stored_config(self) -> Config:
        """The settings of the run in the folder."""
        return Config.parse(self._read_run()["config"], origin=self._run_file)

    def in_stored_format(self, config: Config) -> Config:
        """The config under the defaults that the run in the folder began with."""
        stored = self._run_to_resume()
        version = stored["config"]["format_version"] if stored else config.format_version
        return config.updated(format_version=version)

    def with_stored_split(self, config: Config) -> Config:
        """Runs of format 1 chose validation recordings by other rules, and keep their choice."""
        stored = self._run_to_resume()
        if not stored or config.format_version > 1 or config.split.validation is not None:
            return config
        moves = zip(stored["config"]["data"]["datasets"], config.data.datasets, strict=False)
        names = [
            str(Path(new) / path.relative_to(old))
            for old, new in moves
            for path in map(Path, stored["split"]["validation"])
            if path.is_relative_to(old)
        ]
        return config.updated(split={"validation": {"files": names} if names else "none"})

    @contextmanager
    def held(self, config: Config, *, inputs: Sequence[Path]) -> Iterator[None]:
        """Lock the folder, once it is clear that this run may write to it."""
        with self.locked():
            found = self._read_run()
            self._claim_unrecorded(found)
            outputs = [self._run_file, *self._results(self._action)]
            if stored := self._run_to_resume():
                self.require_free(outputs, overwrite=True)
                self._require_same_settings(stored, config)
            else:
                outputs += [self._config_file, *self.files()]
                replace = self._overwrite or bool(found)
                self.require_free(dict.fromkeys(outputs), overwrite=replace, inputs=inputs)
            yield

    def begin(
        self,
        config: Config,
        corpus: Corpus,
        parts: UserParts,
        network: str = "",
        start: dict[str, Any] | None = None,
    ) -> None:
        """Record the run. Only now, with the data known to be good, is an old run overwritten."""
        run = {
            "format_version": RUN_FORMAT_VERSION,
            "command": self._action,
            "config": config.to_dict(),
            "classes": list(corpus.classes),
            "data": corpus.fingerprint(distances=config.model.distance),
            "network": network,
            "start": start,
            "user_parts": parts.identity(),
            "model_labelled": [str(e.recording.audio) for e in corpus.examples if e.model_labelled],
            "split": {
                split: [str(example.recording.audio) for example in corpus.split(split)]
                for split in SPLITS[:2]
            }
            | {"test": [str(recording.audio) for recording in corpus.unread]},
        }
        if stored := self._run_to_resume():
            self._require_same_run(stored, run)
            run["start"] = stored.get("start", start)
        else:
            self.remove(path for path in self.files() if path != self._run_file)
        self._overwrite = False
        self.write_text(self._run_file, json.dumps(run, indent=1) + "\n")
        self._write_model_labelled(corpus)
        if self.owns(self._config_file) or not self._config_file.exists():  # else it was edited
            given = [role for role, part in vars(parts).items() if part is not None]
            remarks = "".join(f"# Python code gave this run its {role}.\n" for role in given)
            self.write_text(self._config_file, remarks + config.to_toml())

    def _write_model_labelled(self, corpus: Corpus) -> None:
        """Keep the labels whose directions were estimated, so that they can be looked at."""
        datasets = list(dict.fromkeys(example.recording.dataset for example in corpus.examples))
        for example in (example for example in corpus.examples if example.model_labelled):
            number = str(datasets.index(example.recording.dataset) + 1)
            path = self.path / "model-labelled" / number / f"{example.recording.name}.csv"
            if not path.exists():
                with self.write(path) as draft:
                    write_labels(draft, example.events.replace(classes=None))

    def _read_run(self) -> dict[str, Any]:
        """The content of `run.json`, which is empty if there is none."""
        if not self._run_file.exists():
            return {}
        try:
            run = json.loads(read_text(self._run_file))
            later = run["format_version"] > RUN_FORMAT_VERSION
            complete = run["command"] in _RESULTS and "format_version" in run["config"]
        except (ValueError, KeyError, TypeError):
            later = complete = False
        if later:
            raise SELDError(f"{self.path}: was made by a later release; upgrade keras_seld")
        if not complete:
            raise SELDError(f"{self._run_file}: is not the record of a run; choose another folder")
        return run

    def _run_to_resume(self) -> dict[str, Any]:
        """The run in the folder, if it has any result to lose and is not to be overwritten."""
        run = {} if self._overwrite else self._read_run()
        if not run or not any(path.exists() for path in self._results(run["command"])):
            return {}
        if run["command"] != self._action:
            self._refuse(f"it was made by {run['command']}")
        return run

    def _results(self, action: str) -> list[Path]:
        named = [self.path / name for name in _RESULTS[action]]
        return named + self._matching(_TUNER_FILES if action == "tune" else ())

    def _matching(self, patterns: Iterable[str]) -> list[Path]:
        return [path for pattern in patterns for path in self.path.glob(pattern)]

    def _claim_unrecorded(self, run: dict[str, Any]) -> None:
        """Take over keras-tuner's files, and a run without a record: of format 1, or copied."""
        if run.get("command") == "tune":
            self.claim(self._matching(_TUNER_FILES))
        if run and not self.records(self._run_file):
            names = (*_RESULTS[run["command"]], "config.toml", "tensorboard/events.out.tfevents.*")
            self.adopt([*self._matching(names), self._run_file])

    def _require_same_settings(self, stored: dict[str, Any], config: Config) -> None:
        differences = Config.parse(stored["config"], origin=self._run_file).differences(config)
        changed = [
            f"{key} was {old}, not {new}"
            for key, (old, new) in differences.items()
            if key not in (*_WITHOUT_EFFECT, *_LIMITS[self._action])
        ]
        if "model.name" in differences:
            self._refuse("model.name was {}, not {}".format(*differences["model.name"]))
        if changed:
            self._refuse("; ".join(changed))

    def _require_same_run(self, stored: dict[str, Any], run: dict[str, Any]) -> None:
        for key in ("classes", "data", "network"):
            if stored[key] != run[key]:
                self._refuse(f"the {key} changed")
        for key, old in stored.get("user_parts", UserParts().identity()).items():
            if (new := run["user_parts"].get(key, old)) != old:
                self._refuse(f"its {key} was {old}, not {new}")
        if stored.get("start") and run["start"]:
            if difference := start_difference(stored["start"], run["start"]):
                self._refuse(difference)
            if stored["start"]["weights"] != run["start"]["weights"]:
                warn(
                    f"{self.path} goes on from its own weights, not from the given network's new "
                    "random ones; for another run, choose another folder"
                )

    def _refuse(self, cause: str) -> NoReturn:
        raise SELDError(
            f"{self.path} holds a different run: {cause}. Choose another folder, or pass "
            "`overwrite=True` to start anew"
        )
