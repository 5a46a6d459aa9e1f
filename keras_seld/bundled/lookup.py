"""The trained models that come with the package."""

from pathlib import Path

from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import PathLike

_FOLDER = Path(__file__).parent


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


def start_path(model: PathLike, format_version: int) -> Path:
    """The Keras model that a config starts from. A name means the model of the config's time."""
    path = model_path(model, ".keras")
    earlier = _FOLDER / f"format_{format_version}" / path.name
    return earlier if path.parent == _FOLDER and earlier.is_file() else path
