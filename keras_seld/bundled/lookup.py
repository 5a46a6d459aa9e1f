"""The trained models that come with the package."""

from pathlib import Path

from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import PathLike

_FOLDER = Path(__file__).parent


def is_bundled(path: Path) -> bool:
    return path.parent == _FOLDER


def model_path(model: PathLike, bundled_suffix: str) -> Path:
    """The path of a model that is given by its path, its run folder, or its bundled name."""
    path = Path(model)
    names = sorted(bundled.stem for bundled in _FOLDER.glob("*.keras"))
    if (path / "model.keras").is_file():
        return path / "model.keras"
    if path.is_file() or (path / "saved_model.pb").is_file():
        return path
    if str(model) in names:
        return _FOLDER / f"{model}{bundled_suffix}"
    raise SELDError(f"{model}: no such model; bundled are: {listed(names)}")
