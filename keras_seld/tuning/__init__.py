"""Hyperparameter search with keras-tuner."""

from keras_seld.tuning.hypermodel import SELDHyperModel
from keras_seld.tuning.search import SearchResult, tune

__all__ = ["SELDHyperModel", "SearchResult", "tune"]
