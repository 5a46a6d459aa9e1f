"""The official SELD metrics of DCASE 2022 to 2024."""

from keras_seld.metrics.folders import evaluate
from keras_seld.metrics.scores import Scores, score

__all__ = ["Scores", "evaluate", "score"]
