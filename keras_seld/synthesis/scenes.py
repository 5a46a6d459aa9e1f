"""One scene: events in a room, over interference and background noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soundfile
import soxr
from numpy.random import Generator

from keras_seld.audio.acoustics import MicrophoneResponse, microphone_response
from keras_seld.labels.events import Events
from keras_seld.synthesis.clips import ClipFile, Sound, read_channels
from keras_seld.synthesis.generated import coloured_noise
from keras_seld.synthesis.interference import interference
from keras_seld.synthesis.rooms import Rendering, Room
from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.voices import babble
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, LABEL_FRAMES_PER_SECOND, SAMPLE_RATE

_SAME_CLASS_CHANCE = 0.15
_PAUSE_FRAMES = (3, 26)
_DEGREES_PER_SECOND = (10, 40)
_REFERENCE_METRES = 1.5
_PEAK_DB = (-24, -2)


@dataclass(frozen=True)
class Material:
    """The clips that one split may use. Without interferers or noise, those are generated."""

    classes: Sequence[Sequence[ClipFile]]
    interferers: Sequence[ClipFile]
    noises: Sequence[ClipFile]
    speech_index: int | None = None


def render_scene(
    material: Material, room: Room, settings: SceneSettings, label_frames: int, rng: Generator
) -> tuple[np.ndarray, Events]:
    """Audio (samples, 4) within ±1, and its labels. Each source number is a lane of events."""
    samples = label_frames * LABEL_FRAME_SAMPLES
    audio = _background(material.noises, microphone_response(settings.array), samples, rng)
    audio *= 10 ** (-rng.uniform(*settings.snr_db) / 20)

    def play(sound: Sound, frame: int, gain_db: float) -> Rendering:
        sound = sound.coloured(rng, settings.colouring_db) if settings.colouring_db else sound
        moves = len(sound.samples) > SAMPLE_RATE and rng.random() < settings.moving_share
        speed = rng.choice([-1, 1]) * rng.uniform(*_DEGREES_PER_SECOND) if moves else 0.0
        heard = room.render(sound, rng, speed)
        if settings.falloff and np.isfinite(metres := heard.metres.mean()):
            gain_db -= 20 * np.log10(metres / _REFERENCE_METRES)
        place = audio[:, frame * LABEL_FRAME_SAMPLES :][:, : heard.audio.shape[1]]
        place += heard.audio[:, : place.shape[1]] * 10 ** (gain_db / 20)
        return heard

    tables = []
    usable = [index for index, clips in enumerate(material.classes) if clips]
    sounding = np.full(label_frames, -1)
    spread = settings.level_spread_db
    lanes = np.arange(1, settings.most_overlap + 1)
    count = rng.choice(lanes, p=np.minimum(lanes, 2) / np.minimum(lanes, 2).sum())
    sparse = rng.random() < settings.sparse_share
    for lane in range(1 if sparse else count):
        frame = int(rng.integers(min(_PAUSE_FRAMES[1], -(-label_frames // 2))))
        while frame < label_frames - 1:
            echoes = sounding[frame] >= 0 and rng.random() < _SAME_CLASS_CHANCE
            class_index = sounding[frame] if echoes else rng.choice(usable)
            if material.speech_index is not None and rng.random() < settings.speech_share:
                class_index, sound = material.speech_index, Sound.of(babble(rng))
            else:
                sound = _any_of(material.classes[class_index], rng).draw(rng, settings.speed_change)
            _, directions, metres = play(sound, frame, rng.uniform(-spread, spread))
            active = np.flatnonzero(sound.active[: label_frames - frame])
            tables.append(
                Events(frame + active, class_index, lane, directions[active], 1, metres[active])
            )
            sounding[frame + active] = class_index
            frame += len(sound.active) + int(rng.integers(*_PAUSE_FRAMES)) * (3 if sparse else 1)

    minutes = label_frames / LABEL_FRAMES_PER_SECOND / 60
    for _ in range(rng.poisson(settings.interferers_per_minute * minutes)):
        if clips := material.interferers:
            sound = _any_of(clips, rng).draw(rng, settings.speed_change)
        else:
            sound = Sound.of(interference(rng))
        play(sound, int(rng.integers(label_frames)), rng.uniform(*settings.interferer_db))

    audio *= 10 ** (rng.uniform(*_PEAK_DB) / 20) / np.abs(audio).max()
    events = Events.concatenate(tables)
    return audio.T, events.on_the_horizon() if settings.array and settings.array.flat else events


def _any_of(clips: Sequence[ClipFile], rng: Generator) -> ClipFile:
    return clips[int(rng.integers(len(clips)))]


def _background(
    noises: Sequence[ClipFile], hearing: MicrophoneResponse, samples: int, rng: Generator
) -> np.ndarray:
    """(4, samples) with about unit power in the first channel."""
    if not noises:
        slope, corner = rng.uniform(0.2, 1.1), rng.uniform(50, 500)
        return hearing.diffuse(
            coloured_noise(rng, samples, lambda hz: (1 + hz / corner) ** -slope, 4)
        )
    clip = _any_of(noises, rng)
    wanted = -(-samples * clip.sample_rate // SAMPLE_RATE)
    start = int(rng.integers(max(soundfile.info(clip.path).frames - wanted, 0) + 1))
    recorded = read_channels(clip.path, start, start + wanted)
    recorded = soxr.resample(recorded, clip.sample_rate, SAMPLE_RATE)
    if recorded.shape[1] == 4:
        field = recorded.T
    else:  # four stretches that lie far apart are as good as independent
        mono = recorded.mean(axis=1)
        field = hearing.diffuse(np.stack([np.roll(mono, k * len(mono) // 4) for k in range(4)]))
    # A short recording goes back and forth, so that it has no seam.
    field = np.pad(field[:, :samples], [(0, 0), (0, max(samples - field.shape[1], 0))], "reflect")
    return np.ascontiguousarray(field / max(field[0].std(), 1e-9))
