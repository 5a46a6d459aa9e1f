"""Labelled four-channel datasets from ordinary clips, in simulated or measured rooms."""

from keras_seld.synthesis.dataset import SynthesisSummary, synthesize
from keras_seld.synthesis.settings import SceneSettings

__all__ = ["SceneSettings", "SynthesisSummary", "synthesize"]
