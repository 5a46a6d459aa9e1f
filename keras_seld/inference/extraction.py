"""A mono clip for each whole event, steered at it and following it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_seld.audio.channels import Channels, as_setup
from keras_seld.audio.microphones import AMBIX, Microphone
from keras_seld.audio.reader import AudioReader
from keras_seld.audio.spans import read_spans
from keras_seld.inference.separation import Source, separate
from keras_seld.labels.whole_events import WholeEvent
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike
from keras_seld.utils.geometry import angle_degrees, normalize
from keras_seld.utils.parallel import map_ahead, single_threaded_blas, usable_cores

MARGIN_FRAMES = 2
"""How many label frames a clip has before its event, and after it."""

_CONTEXT_FRAMES = 4
_TAIL_FRAMES = 4
_PIECE_FRAMES = (8, 80)
_WIDEST_PIECE_DEGREES = 30
_SAME_PLACE_DEGREES = 12
_MOST_INTERFERERS = 4
_FADE_SAMPLES = LABEL_FRAME_SAMPLES // 2


class Piece(NamedTuple):
    """Label frames of an event's clip in which its source stays in about one place."""

    first: int
    stop: int
    event: int
    last: bool


def extract(
    audio: PathLike | np.ndarray,
    events: Sequence[WholeEvent],
    sample_rate: float | None = None,
    *,
    channels: Channels | None = None,
) -> list[np.ndarray]:
    """Cut each event out of a recording, with the other sources suppressed.

    Args:
        audio: A file, or an array (samples, channels).
        events: All `WholeEvent`s of the recording, since each is the others' interference.
        sample_rate: The rate of an array, in Hz. A file states its own.
        channels: The microphone, as for `predict`. Defaults to what the file says, or else AmbiX.

    Returns:
        For each event, float32 samples (samples,) at 24 kHz. They begin 0.2 s before the event and
        end 0.2 s after it, as far as the recording goes.

    Raises:
        SELDError: If the audio cannot be read, or an event has no direction or lies after its end.

    Example:
        >>> events = keras_seld.whole_events(keras_seld.read_labels("recording.csv"))
        >>> keras_seld.extract("recording.wav", events)[1].shape
        (19200,)
    """
    recording = AudioReader(
        audio if isinstance(audio, np.ndarray) else Path(audio),
        sample_rate=sample_rate,
        declared=as_setup(channels) if channels else None,
    )
    recording.check_format()
    parts: list[list[np.ndarray]] = [[] for _ in events]
    for piece, samples in extract_pieces(recording, events):
        parts[piece.event].append(samples)
    return list(map(np.concatenate, parts))


def extract_pieces(
    recording: AudioReader, events: Sequence[WholeEvent]
) -> Iterator[tuple[Piece, np.ndarray]]:
    """The clips piece by piece, in one pass over the recording, so that memory stays flat."""
    for event in events:
        if event.first_frame >= recording.label_frames or np.isnan(event.path).any():
            raise SELDError(f"{recording.name}: event {event.id} has no direction, or is too late")
    microphone = recording.microphone.array or AMBIX
    pieces = sorted(
        piece
        for index, e in enumerate(events)
        for piece in _pieces(index, e, recording.label_frames)
    )
    extents = np.array([(event.first_frame, event.stop_frame) for event in events]).reshape(-1, 2)
    spans = [
        (
            max(p.first - _CONTEXT_FRAMES, 0) * LABEL_FRAME_SAMPLES,
            (p.stop + _CONTEXT_FRAMES) * LABEL_FRAME_SAMPLES,
        )
        for p in pieces
    ]

    def work(job: tuple[Piece, np.ndarray]) -> np.ndarray:
        return _separate_piece(*job, microphone, events, extents)

    jobs = zip(pieces, read_spans(recording.blocks(SAMPLE_RATE, microphone), spans), strict=True)
    overlaps: dict[int, np.ndarray] = {}
    fade = np.linspace(0, 1, _FADE_SAMPLES, dtype=np.float32)
    with single_threaded_blas():
        for piece, samples in zip(pieces, map_ahead(work, jobs, usable_cores()), strict=True):
            samples, overlap = samples[:-_FADE_SAMPLES], samples[-_FADE_SAMPLES:]
            if piece.event in overlaps:
                samples[:_FADE_SAMPLES] *= fade
                samples[:_FADE_SAMPLES] += overlaps.pop(piece.event) * (1 - fade)
            if not piece.last:
                overlaps[piece.event] = overlap
            yield piece, samples


def _pieces(index: int, event: WholeEvent, label_frames: int) -> Iterator[Piece]:
    shortest, longest = _PIECE_FRAMES
    borders, length = [0], min(len(event.path), label_frames - event.first_frame)
    while True:
        ahead = event.path[borders[-1] : length][:longest]
        moved = (
            angle_degrees(normalize(ahead[:shortest].sum(axis=0)), ahead) > _WIDEST_PIECE_DEGREES
        )
        end = borders[-1] + max(int(moved.argmax()) if moved.any() else len(ahead), shortest)
        if end > length - shortest:
            break
        borders.append(end)
    frames = [
        max(event.first_frame - MARGIN_FRAMES, 0),
        *(event.first_frame + b for b in borders[1:]),
    ]
    last = min(event.stop_frame + MARGIN_FRAMES, label_frames)
    for first, stop in zip(frames, [*frames[1:], last], strict=True):
        yield Piece(first, stop, index, stop == last)


def _separate_piece(
    piece: Piece,
    audio: np.ndarray,
    microphone: Microphone,
    events: Sequence[WholeEvent],
    extents: np.ndarray,
) -> np.ndarray:
    """The piece's samples, and a few more with which the next piece fades in."""
    start = max(piece.first - _CONTEXT_FRAMES, 0)
    frames = start + np.arange(len(audio) // LABEL_FRAME_SAMPLES)

    def source(event: WholeEvent) -> Source:
        places = (np.arange(piece.first, piece.stop) - event.first_frame).clip(
            0, len(event.path) - 1
        )
        audible = (frames >= event.first_frame - 1) & (frames < event.stop_frame + _TAIL_FRAMES)
        return Source(normalize(event.path[places].sum(axis=0)), audible)

    shared = np.minimum(extents[:, 1] + _TAIL_FRAMES, frames[-1]) - np.maximum(extents[:, 0], start)
    nearby = np.flatnonzero(shared > 0)
    sources = [source(events[piece.event])]
    for other in map(source, (events[index] for index in nearby[np.argsort(-shared[nearby])])):
        angles = [angle_degrees(other.direction, known.direction) for known in sources]
        if min(angles) < _SAME_PLACE_DEGREES:  # the same source again, or one that is inseparable
            sources[int(np.argmin(angles))].audible[other.audible] = True
        elif len(sources) <= _MOST_INTERFERERS:
            sources.append(other)
    separated = separate(audio, microphone, sources)[(piece.first - start) * LABEL_FRAME_SAMPLES :]
    return separated[: (piece.stop - piece.first) * LABEL_FRAME_SAMPLES + _FADE_SAMPLES]
