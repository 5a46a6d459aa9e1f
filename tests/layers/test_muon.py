import keras
import numpy as np
import pytest

from keras_seld import Muon

pytestmark = pytest.mark.backends


def test_muon_evens_out_the_singular_values_of_a_step():
    rng = np.random.default_rng(0)
    gradient = (rng.normal(size=(36, 16)) * np.geomspace(1, 10, 16)).astype("f")
    kernel = keras.Variable(np.zeros((3, 3, 4, 16), "f"))
    Muon(1.0, weight_decay=0).apply([keras.ops.reshape(gradient, kernel.shape)], [kernel])
    step = kernel.numpy().reshape(36, 16)
    assert np.linalg.cond(step) < 2 < 10 < np.linalg.cond(gradient)
    assert np.sum(step * gradient) < 0
    assert np.sqrt(np.mean(step**2)) == pytest.approx(0.2, rel=0.2)


@pytest.mark.parametrize(("shape", "rows"), [((40, 90), 40), ((90, 40), 90), ((320, 300), 64)])
def test_a_step_is_the_newton_schulz_polynomial_of_each_blocks_singular_values(shape, rows):
    gradient = np.random.default_rng(0).normal(0.3, 1, shape).astype("f")
    kernel = keras.Variable(np.zeros(shape, "f"))
    Muon(1.0, weight_decay=0).apply([keras.ops.convert_to_tensor(gradient)], [kernel])
    left, values, right = np.linalg.svd(gradient.reshape(-1, rows, shape[1]), full_matrices=False)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    for _ in range(4):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    expected = -0.2 * max(rows, shape[1]) ** 0.5 * (left * values[:, None]) @ right
    np.testing.assert_allclose(kernel.numpy(), expected.reshape(shape), atol=2e-3)


def test_muon_is_registered():
    restored = keras.optimizers.deserialize(keras.optimizers.serialize(Muon(0.25)))
    assert (type(restored), float(restored.learning_rate)) == (Muon, 0.25)
