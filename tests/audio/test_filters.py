import numpy as np
import pytest

from keras_seld.audio.filters import convolve_time_varying


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 0, 0, 0], [0, 0, 0, 1], [0, 1, 1, 1]])
def test_each_sample_gets_the_response_of_its_own_time(order):
    rng = np.random.default_rng(0)
    signal, responses = rng.standard_normal(50), rng.standard_normal((4, 3, 7))[order]
    times = np.array([5, 20, 50, 70])
    expected = np.zeros((3, 56))
    for time, sample in enumerate(signal):
        response = [
            [np.interp(time, times, tap) for tap in taps.T] for taps in responses.swapaxes(0, 1)
        ]
        expected[:, time : time + 7] += sample * np.array(response)
    np.testing.assert_allclose(convolve_time_varying(signal, responses, times), expected, atol=1e-5)
