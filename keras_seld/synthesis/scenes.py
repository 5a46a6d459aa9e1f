"""One scene: events in a room, over interference and background noise."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from keras_seld.labels.events import Events
from keras_seld.synthesis.backgrounds import render_background, steady_source
from keras_seld.synthesis.interference import interference
from keras_seld.synthesis.library import SplitClips
from keras_seld.synthesis.rooms import Rendering, Room
from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.sounds import ClipFile, Sound
from keras_seld.synthesis.voices import babble
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, LABEL_FRAMES_PER_SECOND, SAMPLE_RATE

_SAME_CLASS_CHANCE = 0.15
_PAUSE_FRAMES = (3, 26)
_DEGREES_PER_SECOND = (10, 40)
_REFERENCE_METRES = 1.5
_STEADY_SOURCE_DB = (-6, 15)  # over the diffuse background
_LONG_EVENT_FRAMES = (40, 150)
_INNER_PAUSE_FRAMES = (0, 0, 0, 2, 6, 9, 14)
_PEAK_DB = (-24, -2)


def render_scene(
    clips: SplitClips, room: Room, settings: SceneSettings, label_frames: int, rng: Generator
) -> tuple[np.ndarray, Events]:
    """Audio (samples, channels) within ±1, and its labels, whose sources are tracks of events."""
    samples = label_frames * LABEL_FRAME_SAMPLES
    recorded = not _happens(1 - settings.recorded_noise_share, rng)
    audio = render_background(clips.noises if recorded else (), settings.microphone, samples, rng)
    if _happens(settings.directional_noise_share, rng):
        for _ in range(rng.integers(1, 3)):
            source = steady_source(clips.noises, samples + SAMPLE_RATE, rng)
            steady = room.render(source, rng, 0).audio[:, SAMPLE_RATE:][:, :samples]
            audio += steady * (10 ** (rng.uniform(*_STEADY_SOURCE_DB) / 20) / steady[0].std())
        audio /= audio[0].std()
    audio *= 10 ** (-rng.uniform(*settings.snr_db) / 20)

    def play(sound: Sound, frame: int, gain_db: float) -> Rendering:
        if settings.narrow_band_share:
            sound = sound.with_random_bandwidth(rng, settings.narrow_band_share)
        sound = sound.coloured(rng, settings.colouring_db) if settings.colouring_db else sound
        moves = len(sound.samples) > SAMPLE_RATE and rng.random() < settings.moving_share
        speed = rng.choice([-1, 1]) * rng.uniform(*_DEGREES_PER_SECOND) if moves else 0.0
        rendering = room.render(sound, rng, speed)
        if settings.falloff and np.isfinite(metres := rendering.metres.mean()):
            gain_db -= 20 * np.log10(metres / _REFERENCE_METRES)
        place = audio[:, frame * LABEL_FRAME_SAMPLES :][:, : rendering.audio.shape[1]]
        place += rendering.audio[:, : place.shape[1]] * 10 ** (gain_db / 20)
        return rendering

    tables = []
    usable = [index for index, some in enumerate(clips.classes) if some]
    sounding = np.full(label_frames, -1)
    spread = settings.level_spread_db
    counts = np.arange(1, settings.most_overlap + 1)
    polyphony = rng.choice(counts, p=np.minimum(counts, 2) / np.minimum(counts, 2).sum())
    sparse = rng.random() < settings.sparse_share
    tracks = 0 if _happens(settings.empty_share, rng) else 1 if sparse else polyphony
    odds = clips.weights[usable] / clips.weights[usable].sum() if settings.class_weights else None
    for track in range(tracks):
        frame = int(rng.integers(min(_PAUSE_FRAMES[1], -(-label_frames // 2))))
        while frame < label_frames - 1:
            same_class = sounding[frame] >= 0 and rng.random() < _SAME_CLASS_CHANCE
            class_index = sounding[frame] if same_class else rng.choice(usable, p=odds)
            if clips.speech_index is not None and rng.random() < settings.speech_share:
                class_index, sound = clips.speech_index, Sound.of(babble(rng))
            elif class_index == clips.other_index and rng.random() < settings.other_share:
                sound = Sound.of(interference(rng))
            elif clips.classes[class_index]:
                sound = _draw(clips.classes[class_index], settings, rng)
            else:  # it overlaps generated speech, in a split that has no recorded speech
                sound = Sound.of(babble(rng))
            _, directions, metres = play(sound, frame, rng.uniform(-spread, spread))
            active = np.flatnonzero(sound.active[: label_frames - frame])
            tables.append(
                Events(frame + active, class_index, track, directions[active], 1, metres[active])
            )
            sounding[frame + active] = class_index
            frame += len(sound.active) + int(rng.integers(*_PAUSE_FRAMES)) * (3 if sparse else 1)

    minutes = label_frames / LABEL_FRAMES_PER_SECOND / 60
    for _ in range(rng.poisson(settings.interferers_per_minute * minutes)):
        if clips.interferers:
            sound = _any_of(clips.interferers, rng).draw(rng, settings.speed_change)
        else:
            sound = Sound.of(interference(rng))
        play(sound, int(rng.integers(label_frames)), rng.uniform(*settings.interferer_db))

    audio *= 10 ** (rng.uniform(*_PEAK_DB) / 20) / np.abs(audio).max()
    events = Events.concatenate(tables)
    return audio.T, events.folded(settings.microphone.ambiguity)


def _happens(chance: float, rng: Generator) -> bool:
    """A setting that is off draws nothing, and so leaves the other choices of a seed alone."""
    return chance > 0 and rng.random() < chance


def _draw(clips: Sequence[ClipFile], settings: SceneSettings, rng: Generator) -> Sound:
    """One clip of a class; or for a long event, several from one recording."""
    clip = _any_of(clips, rng)
    sound = clip.draw(rng, settings.speed_change)
    if _happens(settings.long_share, rng):
        recording = clip.path.stem.partition("__")[0]
        alike = [other for other in clips if other.path.stem.partition("__")[0] == recording]
        frames = rng.integers(*_LONG_EVENT_FRAMES)
        while len(sound.active) < frames:
            pause = int(rng.choice(_INNER_PAUSE_FRAMES))
            following = _any_of(alike, rng).draw(rng, settings.speed_change)
            sound = sound.followed_by(following, pause, rng.normal(0, 2))
    return sound


def _any_of(clips: Sequence[ClipFile], rng: Generator) -> ClipFile:
    return clips[int(rng.integers(len(clips)))]
