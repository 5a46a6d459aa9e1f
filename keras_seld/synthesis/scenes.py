"""One scene: events in a room, over interference and background noise."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from keras_seld.labels.events import Events
from keras_seld.synthesis.backgrounds import render_background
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
_PEAK_DB = (-24, -2)


def render_scene(
    clips: SplitClips, room: Room, settings: SceneSettings, label_frames: int, rng: Generator
) -> tuple[np.ndarray, Events]:
    """Audio (samples, channels) within ±1, and its labels, whose sources are tracks of events."""
    samples = label_frames * LABEL_FRAME_SAMPLES
    audio = render_background(clips.noises, settings.microphone, samples, rng)
    audio *= 10 ** (-rng.uniform(*settings.snr_db) / 20)

    def play(sound: Sound, frame: int, gain_db: float) -> Rendering:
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
    for track in range(1 if sparse else polyphony):
        frame = int(rng.integers(min(_PAUSE_FRAMES[1], -(-label_frames // 2))))
        while frame < label_frames - 1:
            same_class = sounding[frame] >= 0 and rng.random() < _SAME_CLASS_CHANCE
            class_index = sounding[frame] if same_class else rng.choice(usable)
            if clips.speech_index is not None and rng.random() < settings.speech_share:
                class_index, sound = clips.speech_index, Sound.of(babble(rng))
            elif clips.classes[class_index]:
                sound = _any_of(clips.classes[class_index], rng).draw(rng, settings.speed_change)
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
    return audio.T, events.on_the_horizon() if settings.microphone.flat else events


def _any_of(clips: Sequence[ClipFile], rng: Generator) -> ClipFile:
    return clips[int(rng.integers(len(clips)))]
