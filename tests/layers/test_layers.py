import keras
import numpy as np
import pytest
import soundfile

from keras_seld import FeatureSettings, layers
from tests.support import extract_features, plane_wave, scene

pytestmark = pytest.mark.backends

SEQUENCE, FEATURES = [(6, 8)], [(10, 64, 7)]
CASES = [
    (layers.FoaFeatures, {}, [(2000, 4)], (4, 64, 7)),
    (layers.GccPhatFeatures, {}, [(2000, 4)], (4, 64, 10)),
    (layers.SalsaLiteFeatures, {}, [(2000, 4)], (4, 382, 7)),
    (layers.DistanceHead, {"tracks": 1}, [(6, 6), (6, 8)], (6, 8)),
    (layers.FeatureScaling, {"array": "mic"}, [(10, 64, 10)], (10, 64, 10)),
    (layers.FeatureScaling, {}, FEATURES, (10, 64, 7)),
    (layers.InvariantPlanes, {}, FEATURES, (10, 64, 8)),
    (
        layers.ConvolutionBlock,
        {"filters": 3, "pool_size": (5, 4), "dropout": 0.1},
        FEATURES,
        (2, 16, 3),
    ),
    (layers.FrameDense, {"units": 3}, SEQUENCE, (6, 3)),
    (layers.FeedForwardModule, {"factor": 2}, SEQUENCE, (6, 8)),
    (layers.SelfAttentionModule, {"num_heads": 2}, SEQUENCE, (6, 8)),
    (layers.ConvolutionModule, {"kernel_size": 3}, SEQUENCE, (6, 8)),
    (layers.ConformerBlock, {"num_heads": 2, "kernel_size": 3}, SEQUENCE, (6, 8)),
    (
        layers.FeatureScaling,
        {"features": {"mel_bands": 40}, "spatial_gain": 5},
        [(10, 40, 7)],
        (10, 40, 7),
    ),
    (layers.SinusoidalPositions, {}, SEQUENCE, (6, 8)),
    (
        layers.DirectionAttention,
        {"classes": 2, "tracks": 2},
        [*FEATURES, (2, 32, 4), (2, 8)],
        (2, 12),
    ),
    (layers.CellVectors, {}, [*FEATURES, (2, 32, 4), (2, 8)], (2, 3, 32)),
    (layers.SourceFinder, {"slots": 2}, [(3, 3, 8), (3, 1, 8)], (3, 2, 3)),
    (layers.SourceTokens, {"width": 6}, [(3, 8, 4), (3, 2, 8), (3, 2, 6), (3, 5)], (3, 2, 6)),
    (layers.SourceAttention, {"num_heads": 2}, [(3, 2, 8), (3, 2, 3)], (3, 2, 8)),
    (layers.SourceHead, {"classes": 5, "distance": True}, [(3, 2, 8), (3, 2, 3)], (3, 40)),
    (layers.AccdoaOutput, {"classes": ["a", "b"], "tracks": 1}, [(4, 6)], (4, 6)),
]


def test_every_public_layer_has_a_case():
    assert {case[0].__name__ for case in CASES} == set(layers.__all__)


@pytest.mark.parametrize(
    ("layer_class", "options", "shapes", "result"), CASES, ids=lambda v: getattr(v, "__name__", "")
)
def test_config_shape_training_and_mixed_precision(layer_class, options, shapes, result):
    arrays = [np.random.default_rng(0).uniform(-1, 1, (2, *shape)).astype("f") for shape in shapes]
    if layer_class is layers.SourceFinder:
        arrays[1] = np.abs(arrays[1])  # weights

    def first_output(layer, first, *others):
        first = [first] if layer_class is layers.SourceTokens else first
        return keras.tree.flatten(layer(first, *others))[0]

    layer = layer_class(**options)
    inputs = [keras.Input(shape) for shape in shapes]
    model = keras.Model(inputs, first_output(layer, *inputs))
    assert model.output_shape == (None, *result)
    expected = keras.ops.convert_to_numpy(first_output(layer, *arrays))
    assert expected.shape == (2, *result)

    mixed = keras.layers.deserialize(
        keras.layers.serialize(layer_class(**options, dtype="mixed_bfloat16"))
    )
    first_output(mixed, *arrays)
    mixed.set_weights(layer.get_weights())
    output = keras.ops.convert_to_numpy(keras.ops.cast(first_output(mixed, *arrays), "float32"))
    np.testing.assert_allclose(output, expected, atol=0.1)

    if layer.trainable_weights:
        before = layer.get_weights()
        model.compile("sgd", "mse", run_eagerly=True)
        model.train_on_batch(arrays, expected + 1)
        assert all(np.isfinite(weight).all() for weight in layer.get_weights())
        assert not all(map(np.array_equal, before, layer.get_weights()))


def test_the_feature_layer_gives_what_the_cache_holds():
    audio = scene(1)[0][:-7]
    features = keras.ops.convert_to_numpy(layers.FoaFeatures()(audio[None]))[0]
    np.testing.assert_allclose(features[..., :4], extract_features(audio)[..., :4], atol=0.01)
    np.testing.assert_allclose(features[..., 4:], extract_features(audio)[..., 4:], atol=1e-4)


def test_scaled_intensity_of_a_plane_wave_is_three_quarters_of_its_direction():
    scaled = layers.FeatureScaling()(extract_features(plane_wave(90, 0))[None])
    intensity = keras.ops.convert_to_numpy(scaled)[0, ..., 4:]
    np.testing.assert_allclose(intensity, np.broadcast_to([0.75, 0, 0], intensity.shape), atol=1e-3)


def test_self_attention_agrees_with_the_keras_function():
    x = np.random.default_rng(0).normal(size=(2, 6, 8)).astype("f")
    module = layers.SelfAttentionModule(num_heads=2)
    ours = module(x)
    parts = keras.ops.split(
        keras.ops.reshape(module.expand(module.norm(x)), (2, 6, 6, 4)), 3, axis=2
    )
    theirs = module.project(keras.ops.reshape(keras.ops.dot_product_attention(*parts), (2, 6, 8)))
    np.testing.assert_allclose(*map(keras.ops.convert_to_numpy, (ours, theirs)), atol=1e-5)


@pytest.mark.parametrize(
    ("layer", "name", "decibels"),
    [(layers.GccPhatFeatures, "mic_gcc", 0.01), (layers.SalsaLiteFeatures, "mic_salsa_lite", 0.05)],
)
def test_array_features_agree_with_the_official_baseline(reference, layer, name, decibels):
    audio = soundfile.read(reference / "starss22/excerpt.wav", 2 * 24_000, dtype="float32")[0]
    expected = np.load(reference / f"features/{name}.npy")
    on_host = extract_features(audio, layer().array)
    for features in (on_host, keras.ops.convert_to_numpy(layer()(audio[None]))[0]):
        ours = features[25 : 25 + len(expected)]
        np.testing.assert_allclose(ours[..., :4], expected[..., :4], atol=decibels)
        np.testing.assert_allclose(ours[..., 4:], expected[..., 4:], atol=1e-3)


def test_a_convolution_block_trains_as_its_plain_layers_do():
    rng = np.random.default_rng(0)
    x, y = (rng.normal(1, 2, shape).astype("f") for shape in ((3, 10, 8, 2), (3, 2, 2, 4)))
    block = [layers.ConvolutionBlock(4, pool_size=(5, 4))]
    plain = [
        keras.layers.Conv2D(4, 3, padding="same", use_bias=False),
        keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5),
        keras.layers.ReLU(),
        keras.layers.MaxPooling2D((5, 4)),
    ]
    weights = [rng.normal(size=(3, 3, 2, 4)), np.array([1, -1, 0.5, -2]), *rng.random((3, 4))]
    results = []
    for parts in (block, plain):
        model = keras.Sequential([keras.Input(x.shape[1:]), *parts])
        model.set_weights(weights)
        model.compile(keras.optimizers.SGD(0.5), "mse")
        results.append([model.train_on_batch(x, y), *model.get_weights()])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "layer", [layers.FoaFeatures, layers.GccPhatFeatures, layers.SalsaLiteFeatures]
)
def test_the_feature_layers_follow_other_settings(layer):
    settings = FeatureSettings(
        sample_rate=16000, fft_samples=1024, window_samples=800, mel_bands=40
    )
    audio, layer = plane_wave(30, 10, 0.2) + plane_wave(-90, 0, 0.2, 1), layer(features=settings)
    expected = extract_features(audio, layer.extractor.microphone, settings)
    features = keras.ops.convert_to_numpy(layer(audio[None]))[0]
    assert np.quantile(np.abs(features - expected), 0.999) < 0.01


@pytest.mark.parametrize("training", [False, True])
def test_masked_frames_do_not_affect_the_others(training):
    x = np.random.default_rng(0).normal(size=(2, 9, 8)).astype("f")
    block = layers.ConformerBlock(num_heads=2, kernel_size=5, dropout=0)
    padded = block(x, mask=np.tile(np.arange(9) < 6, (2, 1)), training=training)[:, :6]
    alone = block(x[:, :6], training=training)
    np.testing.assert_allclose(*map(keras.ops.convert_to_numpy, (padded, alone)), atol=1e-4)


def test_a_block_that_starts_as_the_identity_only_normalises():
    x = np.random.default_rng(0).normal(size=(2, 9, 8)).astype("f")
    output = layers.ConformerBlock(num_heads=2, start_as_identity=True)(x)
    expected = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
    np.testing.assert_allclose(keras.ops.convert_to_numpy(output), expected, atol=1e-3)


@pytest.mark.parametrize("frames", [3, 24, 37])
@pytest.mark.parametrize(
    "options",
    [{}, {"kernel_size": (5, 4), "strides": (5, 2)}, {"strides": (2, 1)}, {"pool_size": (3, 2)}],
)
def test_one_example_is_trained_as_two_copies_of_it_are(frames, options):
    block = layers.ConvolutionBlock(3, **options)
    example = np.random.default_rng(0).normal(size=(1, frames, 8, 2)).astype(np.float32)
    alone, twice = (
        keras.ops.convert_to_numpy(block(example.repeat(count, axis=0), training=True))
        for count in (1, 2)
    )
    np.testing.assert_allclose(alone, twice[:1], atol=1e-5)
