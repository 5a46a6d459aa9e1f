"""All that a run needs to go on as if it had never stopped, in one file."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from keras_seld.utils.errors import SELDError


@dataclass
class Progress:
    """How far a run has come.

    Attributes:
        history: The logs of each finished epoch.
        best: The SELD score and loss of the model that is kept.
        waited: Epochs since that improved.
        finished_at: The limit and the patience under which the run came to its end.
    """

    history: list[dict[str, float]] = field(default_factory=list)
    best: list[float] | None = None
    waited: int = 0
    finished_at: list[float | None] | None = None

    @property
    def seconds(self) -> float:
        return self.history[-1]["seconds"] if self.history else 0.0


def save_checkpoint(
    path: Path, model: keras.Model, progress: Progress, average: list[np.ndarray]
) -> None:
    """Write the state of a compiled model, the progress and the weight average."""
    arrays = {f"state_{i}": variable.numpy() for i, variable in enumerate(_state(model))}
    arrays |= {f"average_{i}": weight for i, weight in enumerate(average)}
    np.savez(path, allow_pickle=False, progress=json.dumps(asdict(progress)), **arrays)


def load_checkpoint(
    path: Path, content: bytes, model: keras.Model
) -> tuple[Progress, list[np.ndarray]]:
    """Restore a compiled model from a file's content. Returns the progress and weight average."""
    try:
        with np.load(io.BytesIO(content)) as stored:
            for index, variable in enumerate(_state(model)):
                variable.assign(stored[f"state_{index}"].astype(variable.dtype))
            averaged = sum(name.startswith("average_") for name in stored.files)
            average = [stored[f"average_{index}"] for index in range(averaged)]
            return Progress(**json.loads(str(stored["progress"]))), average
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise SELDError(f"{path}: is damaged, or is not of this network ({error})") from None


def _state(model: keras.Model) -> list[keras.Variable]:
    """The weights, the seeds of dropout, and the optimizer's step count and moments."""
    metrics = {id(variable) for variable in model.metrics_variables}
    return [v for v in (*model.variables, *model.optimizer.variables) if id(v) not in metrics]
