"""SavedModel and TFLite files that go from the raw waveform to merged detections."""

from keras_seld.export.exporting import export_model
from keras_seld.export.verification import ExportReport

__all__ = ["ExportReport", "export_model"]
