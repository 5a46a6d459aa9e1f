"""Simulated rooms: image sources from pyroomacoustics, then a diffuse tail."""

from functools import cached_property

import numpy as np
import pyroomacoustics
from numpy.random import Generator
from scipy.fft import irfft, rfft, rfftfreq
from scipy.signal import lfilter

from keras_seld.audio.acoustics import microphone_response
from keras_seld.audio.filters import convolve_time_varying
from keras_seld.audio.microphones import MicArray
from keras_seld.synthesis.rooms import Rendering
from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.sounds import Sound
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, SAMPLE_RATE, SOUND_SPEED
from keras_seld.utils.geometry import normalize, rotation_about_vertical, to_cartesian

_EARLY_SAMPLES = round(0.05 * SAMPLE_RATE)
_IMAGE_ORDER = 8
_WALL_MARGIN_METRES = 0.25
_TAIL_BANDS_HZ = np.array([125, 500, 2000, 5000, 12000])
_TAILS = 4
_MOST_DULLNESS = 0.6  # the pole of the filter on the direct sound of a source that faces away


class Shoebox:
    """A random box with a microphone in it, which faces in any direction.

    In a `furnished` one, nearby objects add reflections, and sources may face away.
    """

    def __init__(
        self,
        seed: tuple[int, ...],
        settings: SceneSettings,
        furnished: bool = False,
        array: MicArray | None = None,
    ) -> None:
        rng = np.random.default_rng(seed)
        self._seed, self._settings = seed, settings
        self._response = microphone_response(array or settings.rendered_array)
        self._furnished = furnished
        self._channel_count = settings.microphone.channel_count
        self._size = rng.uniform([3.5, 3, 2.4], [13, 10, 4.5])
        self._position = np.append(rng.uniform(0.3, 0.7, 2) * self._size[:2], rng.uniform(1, 1.7))
        self._facing_degrees = rng.uniform(-180, 180)
        self._rt60 = rng.uniform(*settings.rt60_seconds)
        self._dullness = rng.uniform(0.1, 0.6)
        # Eyring's formula gives the mean absorption; each wall departs from it.
        surface = 2 * self._size @ np.roll(self._size, 1)
        loss = 0.161 * self._size.prod() / (surface * self._rt60)
        walls = ("east", "west", "north", "south", "ceiling", "floor")
        self._absorption = {wall: -np.expm1(-loss * rng.uniform(0.5, 1.5)) for wall in walls}

    @property
    def name(self) -> str:
        return "{:.1f} x {:.1f} x {:.1f} m, RT60 {:.2f} s".format(*self._size, self._rt60)

    def render(self, sound: Sound, rng: Generator, degrees_per_second: float) -> Rendering:
        samples, frames = len(sound.samples), len(sound.active)
        azimuth = rng.uniform(-180, 180)
        sines = np.sin(np.radians(self._settings.elevation_degrees))
        elevation = np.degrees(np.arcsin(rng.uniform(*sines)))

        def trajectory(times: np.ndarray, rotation_degrees: float = 0.0) -> np.ndarray:
            return to_cartesian(
                azimuth + rotation_degrees + degrees_per_second * times / SAMPLE_RATE, elevation
            )

        # The direct sound moves smoothly. The reflections follow it once a second.
        count = 1 + samples // SAMPLE_RATE if degrees_per_second else 1
        times = (np.arange(count) + 0.5) * samples / count
        in_room = trajectory(times, self._facing_degrees)
        room_left = np.where(in_room > 0, self._size - self._position, self._position)
        reach = ((room_left - _WALL_MARGIN_METRES) / np.maximum(np.abs(in_room), 1e-9)).min()
        distance = rng.uniform(*np.minimum(self._settings.distance_metres, reach))
        noises = self._tails[rng.integers(_TAILS)] * rng.choice([-1, 1], (self._channel_count, 1))
        tail = self._response.diffuse(noises) * distance
        tail *= 10 ** (-3 * distance / SOUND_SPEED / self._rt60)
        responses = np.repeat(tail[None].astype(np.float32), count, axis=0)
        early = self._early_reflections(in_room * distance)
        responses[..., : early.shape[-1]] += early
        direct = sound.samples
        if self._furnished:
            self._add_furniture(responses, trajectory(times[:1])[0], rng)
            dullness = rng.uniform(0, _MOST_DULLNESS) * rng.random()
            direct = lfilter([1 - dullness], [1, -dullness], direct)

        audio = convolve_time_varying(sound.samples, responses, times)
        audio[:, :samples] += self._response.render(direct, trajectory)
        directions = trajectory((np.arange(frames) + 0.5) * LABEL_FRAME_SAMPLES)
        return Rendering(audio, directions, np.full(frames, distance))

    def _add_furniture(self, responses: np.ndarray, direction: np.ndarray, rng: Generator) -> None:
        """Add the reflection off a table under the microphone, and a few off other objects."""
        count, reach = rng.integers(2, 9), self._response.reach
        directions = normalize(rng.standard_normal((count, 3)) * [1, 1, 0.4])
        delays, gains = rng.integers(24, 400, count), rng.uniform(-0.3, 0.3, count)
        if direction[2] > 0 and rng.random() < 0.4:
            directions[0], gains[0] = direction * [1, 1, -1], rng.uniform(0.2, 0.7)
            delays[0] = 2 * rng.uniform(0.1, 0.5) * direction[2] / SOUND_SPEED * SAMPLE_RATE
        reflections = self._response.responses(directions) * gains[:, None, None]
        for delay, taps in zip(delays, reflections, strict=True):
            kept = taps[:, max(reach - delay, 0) :]
            responses[..., max(delay - reach, 0) :][..., : kept.shape[1]] += kept

    def _early_reflections(self, offsets: np.ndarray) -> np.ndarray:
        """(sources, channels, samples), for a direct sound (left out) at time 0 and gain 1."""
        room = pyroomacoustics.ShoeBox(
            self._size,
            fs=SAMPLE_RATE,
            max_order=_IMAGE_ORDER,
            materials=pyroomacoustics.make_materials(**self._absorption),
        )
        for offset in offsets:
            room.add_source(self._position + offset)
        room.add_microphone(self._position)
        room.image_source_model()
        to_microphone_axes = rotation_about_vertical(self._facing_degrees)
        reach = self._response.reach
        responses = np.zeros((len(offsets), self._channel_count, _EARLY_SAMPLES + 2 * reach))
        for response, source, offset in zip(responses, room.sources, offsets, strict=True):
            images = (source.images.T - self._position) @ to_microphone_axes
            paths, direct = np.linalg.norm(images, axis=1), np.linalg.norm(offset)
            delays = np.rint((paths - direct) / SOUND_SPEED * SAMPLE_RATE).astype(int)
            early = (source.orders > 0) & (delays < _EARLY_SAMPLES)
            reflections = self._response.responses(images[early] / paths[early, None])
            reflections = reflections * (source.damping[0] * direct / paths)[early, None, None]
            places = (delays[early, None] + np.arange(2 * reach + 1)).ravel()
            for channel, taps in zip(response, reflections.swapaxes(0, 1), strict=True):
                channel += np.bincount(places, taps.ravel(), len(channel))
        return lfilter([1 - self._dullness], [1, -self._dullness], responses[..., reach:])

    @cached_property
    def _tails(self) -> np.ndarray:
        """(tails, channels, samples) for a source at 1 m: noises whose treble dies first."""
        rng = np.random.default_rng((*self._seed, 1))
        samples = max(round(self._rt60 * SAMPLE_RATE), _EARLY_SAMPLES) // 480 * 480 + 480
        time = np.arange(samples, dtype=np.float32) / SAMPLE_RATE
        shape = (_TAILS, self._channel_count, samples)
        spectra = rfft(rng.standard_normal(shape, np.float32))
        hertz = rfftfreq(samples, 1 / SAMPLE_RATE)
        rt60s = self._rt60 * np.array(
            [rng.uniform(0.9, 1.3), 1, *(1 - self._dullness * np.array([0.2, 0.6, 1]))]
        )
        tails = np.zeros(shape, np.float32)
        for band, rt60 in zip(np.eye(len(rt60s)), rt60s, strict=True):
            weights = np.interp(hertz, _TAIL_BANDS_HZ, band).astype(np.float32)
            tails += irfft(spectra * weights, samples) * 10 ** (-3 * time / float(rt60))
        # Image sources arrive at 4 pi c^3 t^2 / V a second, each with power 1 / (c t)^2.
        level = np.sqrt(4 * np.pi * SOUND_SPEED / (self._size.prod() * SAMPLE_RATE))
        onset = np.clip(4 * np.arange(samples) / _EARLY_SAMPLES - 3, 0, 1)
        return tails * (level * onset).astype(np.float32)
