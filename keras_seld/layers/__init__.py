"""The package's Keras layers. Importing them lets `keras.saving.load_model` open its models."""

from keras_seld.layers import losses, muon  # noqa: F401, a compiled model is saved with these
from keras_seld.layers.conformer import (
    ConformerBlock,
    ConvolutionModule,
    FeedForwardModule,
    SelfAttentionModule,
    SinusoidalPositions,
)
from keras_seld.layers.convolution import ConvolutionBlock
from keras_seld.layers.dense import FrameDense
from keras_seld.layers.direction_attention import DirectionAttention
from keras_seld.layers.distance import DistanceHead
from keras_seld.layers.features import (
    FeatureScaling,
    FoaFeatures,
    GccPhatFeatures,
    SalsaLiteFeatures,
)
from keras_seld.layers.invariants import InvariantPlanes
from keras_seld.layers.output import AccdoaOutput
from keras_seld.layers.source_finding import CellVectors, SourceFinder
from keras_seld.layers.source_naming import SourceAttention, SourceHead, SourceTokens

__all__ = [
    "AccdoaOutput",
    "CellVectors",
    "ConformerBlock",
    "ConvolutionBlock",
    "ConvolutionModule",
    "DirectionAttention",
    "DistanceHead",
    "FeatureScaling",
    "FeedForwardModule",
    "FoaFeatures",
    "FrameDense",
    "GccPhatFeatures",
    "InvariantPlanes",
    "SalsaLiteFeatures",
    "SelfAttentionModule",
    "SinusoidalPositions",
    "SourceAttention",
    "SourceFinder",
    "SourceHead",
    "SourceTokens",
]
