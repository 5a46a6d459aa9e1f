"""Sound event localization and detection with Keras 3.

Names are imported on first use, so that work which needs no Keras does not wait for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras_seld import layers
    from keras_seld.audio.microphones import MicArray, Tetrahedral
    from keras_seld.config import Config
    from keras_seld.datasets.checks import check_dataset
    from keras_seld.export import export_model
    from keras_seld.inference import Predictor, StreamingDetector, model_info, predict
    from keras_seld.labels.event_lists import write_event_list
    from keras_seld.labels.events import Events
    from keras_seld.labels.files import read_labels, write_labels
    from keras_seld.layers.losses import ADPITLoss
    from keras_seld.metrics import evaluate, score
    from keras_seld.models import build_model, load_model
    from keras_seld.reports.plots import plot_events
    from keras_seld.synthesis import synthesize
    from keras_seld.training import SELDScoreCallback, train
    from keras_seld.training.pipeline.loaders import make_dataset, make_py_dataset
    from keras_seld.tuning import SELDHyperModel, tune
    from keras_seld.utils.errors import SELDError, SELDWarning

__version__ = "0.2.0"

__all__ = [
    "ADPITLoss",
    "Config",
    "Events",
    "MicArray",
    "Predictor",
    "SELDError",
    "SELDHyperModel",
    "SELDScoreCallback",
    "SELDWarning",
    "StreamingDetector",
    "Tetrahedral",
    "build_model",
    "check_dataset",
    "evaluate",
    "export_model",
    "layers",
    "load_model",
    "make_dataset",
    "make_py_dataset",
    "model_info",
    "plot_events",
    "predict",
    "read_labels",
    "score",
    "synthesize",
    "train",
    "tune",
    "write_event_list",
    "write_labels",
]

_NAMES_BY_MODULE = {
    "audio.microphones": ["MicArray", "Tetrahedral"],
    "config": ["Config"],
    "datasets.checks": ["check_dataset"],
    "training.pipeline.loaders": ["make_dataset", "make_py_dataset"],
    "utils.errors": ["SELDError", "SELDWarning"],
    "labels.events": ["Events"],
    "export": ["export_model"],
    "inference": ["Predictor", "StreamingDetector", "model_info", "predict"],
    "labels.event_lists": ["write_event_list"],
    "labels.files": ["read_labels", "write_labels"],
    "layers.losses": ["ADPITLoss"],
    "metrics": ["evaluate", "score"],
    "models": ["build_model", "load_model"],
    "reports.plots": ["plot_events"],
    "synthesis": ["synthesize"],
    "training": ["SELDScoreCallback", "train"],
    "tuning": ["SELDHyperModel", "tune"],
}


def __getattr__(name: str) -> Any:
    if name == "layers":
        return import_module("keras_seld.layers")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"keras_seld.{module}"), name)
    raise AttributeError(f"module 'keras_seld' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
