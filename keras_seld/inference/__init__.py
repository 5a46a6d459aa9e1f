"""Running a model in any format on recordings of any length."""

from keras_seld.inference.extraction import extract
from keras_seld.inference.predictor import Predictor, predict
from keras_seld.inference.runners import model_info
from keras_seld.inference.streaming import StreamingDetector

__all__ = ["Predictor", "StreamingDetector", "extract", "model_info", "predict"]
