import numpy as np
import pytest

from keras_seld import read_labels
from keras_seld.labels.accdoa import AccdoaLayout

LAYOUT = AccdoaLayout(13)


def test_decoding(fixtures):
    events = LAYOUT.decode(np.load(fixtures / "decoding/output.npy")[0])
    vectors = events.direction * events.confidence[:, None]
    ours = np.column_stack([events.frame, events.class_index, vectors])
    theirs = np.loadtxt(fixtures / "decoding/expected.csv", delimiter=",", usecols=(0, 1, 3, 4, 5))
    np.testing.assert_allclose(sorted(ours.tolist()), sorted(theirs.tolist()), atol=1e-5)


@pytest.mark.backends
def test_loss_and_gradient(fixtures):
    import keras

    from keras_seld import ADPITLoss

    expected = np.load(fixtures / "adpit/expected.npz")
    output = expected["output"].astype("f")
    targets = LAYOUT.encode(read_labels(fixtures / "adpit/events.csv"), label_frames=50)

    # On any backend, one plain step moves an offset of zero by minus the gradient.
    offset = keras.layers.Embedding(50, LAYOUT.width, embeddings_initializer="zeros")
    inputs = [keras.Input(output.shape[1:]), keras.Input((50,), dtype="int32")]
    model = keras.Model(inputs, inputs[0] + offset(inputs[1]))
    model.compile(keras.optimizers.SGD(1.0), ADPITLoss(), jit_compile=False)
    value = model.train_on_batch([output, np.arange(50)[None]], targets[None])

    assert float(value) == pytest.approx(expected["loss"], abs=1e-6)
    gradient = -model.get_weights()[0][None]
    np.testing.assert_allclose(gradient, expected["gradient"], rtol=1e-4, atol=1e-9)
