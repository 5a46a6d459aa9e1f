import itertools

import keras
import numpy as np
import pytest

from keras_seld import AccdoaLayout, ADPITLoss
from keras_seld.utils.geometry import normalize

pytestmark = pytest.mark.backends


def random_case(tracks, classes=3):
    rng = np.random.default_rng(tracks)
    present = np.arange(tracks) < rng.integers(tracks + 1, size=(2, 5, classes, 1))
    targets = normalize(rng.normal(size=(*present.shape, 3))) * present[..., None]
    output = rng.uniform(-0.55, 0.55, (2, 5, tracks * 3 * classes))
    cells = AccdoaLayout(classes, tracks).split(output).reshape(-1, tracks, 3)
    return (
        targets.astype("f"),
        output.astype("f"),
        zip(targets.reshape(cells.shape), cells, strict=True),
    )


def value_and_gradient(loss, targets, output):
    backend = keras.backend.backend()
    if backend == "jax":
        import jax

        return jax.value_and_grad(lambda x: loss(targets, x))(output)
    if backend == "torch":
        tensor = keras.ops.convert_to_tensor(output).requires_grad_()
        (value := loss(targets, tensor)).backward()
        return value.item(), tensor.grad.numpy()
    import tensorflow as tf

    with tf.GradientTape() as tape:
        value = loss(targets, variable := tf.Variable(output))
    return value, tape.gradient(value, variable)


@pytest.mark.parametrize("tracks", [1, 2, 3, 4])
def test_the_loss_is_the_least_over_all_assignments(tracks):
    targets, output, cells = random_case(tracks)
    least = []
    for sources, predicted in cells:
        count = max(sources.any(axis=1).sum(), 1)
        mappings = [
            m for m in itertools.product(range(count), repeat=tracks) if len(set(m)) == count
        ]
        least.append(min(np.mean((predicted - sources[list(m)]) ** 2) for m in mappings))
    assert float(ADPITLoss()(targets, output)) == pytest.approx(np.mean(least), abs=1e-6)


def test_the_activity_term_is_the_cross_entropy_of_the_lengths():
    targets, output, cells = random_case(3)
    expected = []
    for sources, predicted in cells:
        best = min(
            itertools.permutations(sources), key=lambda order: np.sum((predicted - order) ** 2)
        )
        lengths = np.linalg.norm(predicted, axis=1)
        likelihood = np.where(np.any(best, axis=1), lengths, 1 - lengths)
        expected.append(np.mean((predicted - best) ** 2) - 0.3 * np.log(likelihood).mean())
    assert float(ADPITLoss(0.3)(targets, output)) == pytest.approx(np.mean(expected), abs=1e-4)


def test_padded_frames_do_not_count():
    targets, output, _ = random_case(3)
    weights = np.tile(np.array([1, 1, 1, 0, 0], "f"), (2, 1))
    unpadded = ADPITLoss()(targets[:, :3], output[:, :3])
    assert float(ADPITLoss()(targets, output, weights)) == pytest.approx(float(unpadded))


def test_a_silent_output_has_a_finite_gradient():
    targets, output, _ = random_case(3)
    assert np.isfinite(value_and_gradient(ADPITLoss(0.3), targets, 0 * output)[1]).all()


def test_config_round_trip_and_wrong_shapes():
    loss = keras.losses.deserialize(keras.losses.serialize(ADPITLoss(0.25)))
    assert loss.activity_weight == 0.25
    with pytest.raises(ValueError, match="needs targets"):
        loss(np.zeros((1, 5, 117), "f"), np.zeros((1, 5, 117), "f"))


def test_distances_count_relatively_follow_their_directions_and_may_be_unknown():
    targets = np.array([[1, 0, 0, 1.0], [0, 1, 0, 10], [0, 0, 1, 0]], "f").reshape(1, 1, 1, 3, 4)
    output = np.array([0, 0, 1, 7, 0, 1, 0, 12, 1, 0, 0, 0.5], "f").reshape(1, 1, 12)
    for activity in (0, 0.1):
        value, gradient = value_and_gradient(
            ADPITLoss(activity, distance_weight=3), targets, output
        )
        assert float(value) == pytest.approx(0.2 + 0.5, abs=1e-4)
        np.testing.assert_allclose(np.ravel(gradient)[3::4], [0, 0.1, -1], atol=1e-6)
