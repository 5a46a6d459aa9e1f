"""Training runs that can be killed, resumed and extended."""

from keras_seld.training.run import train
from keras_seld.training.validation import SELDScoreCallback

__all__ = ["SELDScoreCallback", "train"]
