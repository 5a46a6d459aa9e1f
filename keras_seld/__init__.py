"""Sound event localization and detection with Keras 3.

Names are imported on first use, so that work which needs no Keras does not wait for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras_seld import layers
    from keras_seld.architectures import (
        Architecture,
        ModelSettings,
        get_architecture,
        register_architecture,
    )
    from keras_seld.audio.calibration import Calibration, calibrate
    from keras_seld.audio.channels import microphone
    from keras_seld.audio.mic_setup import MicSetup
    from keras_seld.audio.microphones import Ambisonics, MicArray, Microphone, Tetrahedral
    from keras_seld.config import (
        AugmentSettings,
        Config,
        DataSettings,
        SearchSettings,
        Selection,
        SplitSettings,
        TrainingSettings,
    )
    from keras_seld.datasets.checks import DatasetReport, SplitSummary, check_dataset
    from keras_seld.evaluation import evaluate
    from keras_seld.export import ExportReport, export_model
    from keras_seld.features.settings import FeatureSettings
    from keras_seld.inference import Predictor, StreamingDetector, extract, model_info, predict
    from keras_seld.labels.accdoa import AccdoaLayout
    from keras_seld.labels.event_lists import write_event_list
    from keras_seld.labels.events import Events
    from keras_seld.labels.files import read_labels, write_labels
    from keras_seld.labels.tracker import EventChange, EventTracker, TrackerSettings
    from keras_seld.labels.whole_events import WholeEvent, whole_events
    from keras_seld.layers.losses import ADPITLoss
    from keras_seld.layers.muon import Muon
    from keras_seld.metrics import score
    from keras_seld.metrics.scores import ClassScores, Scores
    from keras_seld.model_spec import ModelInfo
    from keras_seld.models.building import build_model
    from keras_seld.models.storage import load_model
    from keras_seld.reports.plots import plot_events
    from keras_seld.synthesis import SceneSettings, SynthesisSummary, make_stereo, synthesize
    from keras_seld.training.pipeline.loaders import make_dataset, make_py_dataset
    from keras_seld.training.run import train
    from keras_seld.training.validation import SELDScoreCallback
    from keras_seld.tuning.hypermodel import SELDHyperModel
    from keras_seld.tuning.search import SearchResult, TrialResult, tune
    from keras_seld.utils.errors import SELDError, SELDWarning
    from keras_seld.utils.settings import Range

__version__ = "0.3.0"

_NAMES_BY_MODULE = {
    "architectures": ["Architecture", "ModelSettings", "get_architecture", "register_architecture"],
    "audio.calibration": ["Calibration", "calibrate"],
    "audio.channels": ["microphone"],
    "audio.mic_setup": ["MicSetup"],
    "audio.microphones": ["Ambisonics", "MicArray", "Microphone", "Tetrahedral"],
    "config": [
        "AugmentSettings",
        "Config",
        "DataSettings",
        "SearchSettings",
        "Selection",
        "SplitSettings",
        "TrainingSettings",
    ],
    "datasets.checks": ["DatasetReport", "SplitSummary", "check_dataset"],
    "evaluation": ["evaluate"],
    "export": ["ExportReport", "export_model"],
    "features.settings": ["FeatureSettings"],
    "inference": ["Predictor", "StreamingDetector", "extract", "model_info", "predict"],
    "labels.accdoa": ["AccdoaLayout"],
    "labels.event_lists": ["write_event_list"],
    "labels.events": ["Events"],
    "labels.files": ["read_labels", "write_labels"],
    "labels.tracker": ["EventChange", "EventTracker", "TrackerSettings"],
    "labels.whole_events": ["WholeEvent", "whole_events"],
    "layers.losses": ["ADPITLoss"],
    "layers.muon": ["Muon"],
    "metrics": ["score"],
    "metrics.scores": ["ClassScores", "Scores"],
    "model_spec": ["ModelInfo"],
    "models.building": ["build_model"],
    "models.storage": ["load_model"],
    "reports.plots": ["plot_events"],
    "synthesis": ["SceneSettings", "SynthesisSummary", "make_stereo", "synthesize"],
    "training.pipeline.loaders": ["make_dataset", "make_py_dataset"],
    "training.run": ["train"],
    "training.validation": ["SELDScoreCallback"],
    "tuning.hypermodel": ["SELDHyperModel"],
    "tuning.search": ["SearchResult", "TrialResult", "tune"],
    "utils.errors": ["SELDError", "SELDWarning"],
    "utils.settings": ["Range"],
}

__all__ = ["layers", *(name for names in _NAMES_BY_MODULE.values() for name in names)]


def __getattr__(name: str) -> Any:
    if name == "layers":
        return import_module("keras_seld.layers")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"keras_seld.{module}"), name)
    raise AttributeError(f"module 'keras_seld' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
