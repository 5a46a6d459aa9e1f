"""The official SELD metrics of DCASE 2022 to 2025."""

from keras_seld.metrics.scores import Scores, score

__all__ = ["Scores", "score"]
