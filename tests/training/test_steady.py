import numpy as np

from keras_seld import AccdoaLayout, Events
from keras_seld.features import spectral_extractor
from keras_seld.training.pipeline.clips import SpectralClip
from keras_seld.training.pipeline.steady import sustain
from tests.support import plane_wave

FOA = spectral_extractor()


def sustained(envelope):
    """The clips in which an event of two seconds came to fill all five, out of 40 tries."""
    audio = 0.01 * plane_wave(0, 0, seconds=5, seed=1)
    audio[24_000:72_000] += plane_wave(90, 0, seconds=2) * np.repeat(envelope, 2400)[:, None]
    planes = FOA.to_planes(FOA.extract(audio))
    targets = AccdoaLayout(1).encode(Events.from_polar(range(10, 30), 0, 0, 90, 0), label_frames=50)
    clips = [SpectralClip(planes, targets, np.ones(50), FOA) for _ in range(40)]
    for seed, clip in enumerate(clips):
        sustain(clip, np.random.default_rng(seed))
    return [clip for clip in clips if clip.targets[:, 0, 0, 1].all()]


def test_a_hum_now_and_then_fills_a_clip():
    clips = sustained(np.ones(20))
    assert 5 < len(clips) < 25
    assert clips[0].spatial[:, 0].mean(axis=1).min() > 0.7


def test_a_sound_that_varies_does_not():
    assert not sustained(np.resize([1, 0.1], 20))
