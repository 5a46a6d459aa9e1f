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
    from keras_seld import ADPITLoss
    from tests.layers.test_losses import value_and_gradient

    expected = np.load(fixtures / "adpit/expected.npz")
    targets = LAYOUT.encode(read_labels(fixtures / "adpit/events.csv"), label_frames=50)
    value, gradient = value_and_gradient(ADPITLoss(), targets[None], expected["output"].astype("f"))
    assert float(value) == pytest.approx(expected["loss"], abs=1e-6)
    np.testing.assert_allclose(gradient, expected["gradient"], rtol=1e-4, atol=1e-9)
