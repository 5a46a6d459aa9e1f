import numpy as np
import pytest
import soundfile

from tests.support import extract_features


def read(fixtures, name):
    return soundfile.read(fixtures / f"features/{name}.wav", dtype="float32")[0]


def assert_official(features, fixtures, name):
    """The first four planes are in decibels, and the others are spatial."""
    expected = np.load(fixtures / "features/expected.npz")[name]
    assert features.shape == expected.shape
    np.testing.assert_allclose(features[..., :4], expected[..., :4], atol=0.01)
    np.testing.assert_allclose(features[..., 4:], expected[..., 4:], atol=1e-4)


def test_features_on_the_host(fixtures):
    assert_official(extract_features(read(fixtures, "foa")), fixtures, "foa")


@pytest.mark.backends
@pytest.mark.parametrize(
    ("layer", "audio", "name"),
    [
        ("FoaFeatures", "foa", "foa"),
        ("GccPhatFeatures", "mic", "gcc_phat"),
        ("SalsaLiteFeatures", "mic", "salsa_lite"),
    ],
)
def test_feature_layers(fixtures, layer, audio, name):
    import keras

    from keras_seld import layers

    features = getattr(layers, layer)()(read(fixtures, audio)[None])
    assert_official(keras.ops.convert_to_numpy(features)[0], fixtures, name)
