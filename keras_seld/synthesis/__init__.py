"""Labelled four-channel datasets from ordinary clips, in simulated or measured rooms."""

from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.stereo import make_stereo
from keras_seld.synthesis.synthesizer import SynthesisSummary, synthesize

__all__ = ["SceneSettings", "SynthesisSummary", "make_stereo", "synthesize"]
