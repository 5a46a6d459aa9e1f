"""Measure the figures of docs/benchmark.md that `keras-seld evaluate` does not give.

    python tools/accuracy.py scenes MODEL DATA [--fold dev-test] [--delays 0.5] [--merge-into other]
    python tools/accuracy.py arrays MODEL SPEECH
    python tools/accuracy.py clips SPEECH

DATA is a dataset in the DCASE layout, and SPEECH is a folder of mono clips of talkers at 24 kHz.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import librosa
import numpy as np
import soundfile
from numpy.random import Generator

import keras_seld
from keras_seld import Events, MicArray, Predictor, SELDError, WholeEvent
from keras_seld.audio.microphones import Microphone
from keras_seld.labels.tracker import EventChange, ended_events
from keras_seld.metrics.event_scores import event_f_score
from keras_seld.synthesis.backgrounds import render_background
from keras_seld.synthesis.shoebox import Shoebox
from keras_seld.synthesis.sounds import Sound
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.geometry import angle_degrees, normalize

_SAMPLES = 4 * SAMPLE_RATE
_SNR_DB = 25


def where_a_class_overlaps_itself(reference: Events, events: Events) -> Events:
    cells = np.unique_counts(np.add(reference.frame * 1000, reference.class_index))
    return events[np.isin(events.frame, cells.values[cells.counts > 1] // 1000)]


def stream(model: str, path: Path, delay: float) -> tuple[Events, list[WholeEvent]]:
    audio, rate = soundfile.read(path, dtype="float32")
    changes: list[EventChange] = []
    detector = keras_seld.StreamingDetector(
        model, sample_rate=rate, delay_seconds=delay, on_change=changes.append
    )
    return Events.concatenate([detector.push(audio), detector.finish()]), ended_events(changes)


def scenes(
    model: str, data: Path, fold: str, delays: Sequence[float], merge_into: str | None
) -> None:
    predictor, any_sound = Predictor(model), Predictor(model, any_sound=True)
    paths = sorted(data.glob(f"*_dev/{fold}/*.wav"))
    analyses = list(map(predictor.analyse, paths))
    found, whole = [a.events for a in analyses], [a.whole_events for a in analyses]
    truths = []
    for path, analysis in zip(paths, analyses, strict=True):
        truth = keras_seld.read_labels(data / "metadata_dev" / fold / f"{path.stem}.csv")
        unknown = set(truth.classes or ()) - set(predictor.classes)
        truth = truth.renamed(dict.fromkeys(unknown, merge_into) if merge_into else {})
        ambiguity = analysis.recording.microphone.ambiguity
        truths.append(truth.with_classes(predictor.classes).folded(ambiguity))
    scores = keras_seld.score(truths, found)
    print(scores)
    for name, own in scores.per_class.items():
        print(f"{name}: precision {own.precision:.1%}, recall {own.recall:.1%}")

    nameless = [truth.renamed(dict.fromkeys(predictor.classes, "sound")) for truth in truths]
    directions = keras_seld.score(nameless, list(map(any_sound, paths)))
    print(f"SELD score {scores.seld_score:.4f}; with classes ignored {directions.seld_score:.4f}")
    sides = (list(map(where_a_class_overlaps_itself, truths, side)) for side in (truths, found))
    overlaps = keras_seld.score(next(sides), next(sides), average="micro")
    print(f"where a class overlaps itself {overlaps.seld_score:.4f}")
    true_whole = list(map(keras_seld.whole_events, truths))
    print(
        f"{sum(map(len, whole))} whole events for {sum(map(len, true_whole))},",
        f"with an F-score of {event_f_score(true_whole, whole):.1%}",
    )
    for delay in delays:
        frames, live = zip(*(stream(model, path, delay) for path in paths), strict=True)
        print(
            f"delay {delay} s: SELD score {keras_seld.score(truths, frames).seld_score:.4f};",
            f"events against those of the file {event_f_score(whole, live):.1%}",
        )


def talkers(speech: Path, microphone: Microphone, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Talkers in one room, each as audio (channels, samples) of unit power and a direction."""
    rng, clips = np.random.default_rng(seed), sorted(speech.iterdir())
    room = Shoebox((seed,), keras_seld.SceneSettings(channels=microphone))
    while True:
        clip = soundfile.read(clips[rng.integers(len(clips))], dtype="float32")[0]
        audio, directions, _ = room.render(Sound.of(np.resize(clip, _SAMPLES)), rng, 0)
        yield audio[:, :_SAMPLES] / audio[0].std(), directions[0]


def recorded(audio: np.ndarray, microphone: Microphone, seed: int) -> np.ndarray:
    noise = render_background((), microphone, _SAMPLES, np.random.default_rng(seed))
    return 0.02 * (audio + noise * 10 ** (-_SNR_DB / 20)).T


def scattered_array(rng: Generator, flat: bool) -> MicArray:
    """3 to 16 capsules at random places, 4 to 20 cm across."""
    while True:
        points = rng.uniform(-1, 1, (rng.integers(3, 17), 3)) * [1, 1, not flat]
        points *= rng.uniform(0.04, 0.2) / np.linalg.norm(points[:, None] - points, axis=-1).max()
        try:
            return MicArray.parse({"positions_metres": points.tolist()})
        except SELDError:  # two capsules fell too close together
            continue


def talker_error(predictor: Predictor, speech: Path, microphone: Microphone, seed: int) -> float:
    """The median angle of the detections from the talker, who is within 60° for two channels."""
    for audio, direction in talkers(speech, microphone, seed):
        if microphone.channel_count > 2 or abs(direction[1]) < np.sin(np.radians(60)):
            events = predictor(recorded(audio, microphone, seed), SAMPLE_RATE, channels=microphone)
            truth = normalize(microphone.ambiguity.fold(direction))
            return float(np.median(angle_degrees(events.direction, truth))) if len(events) else 180
    raise AssertionError("the talkers never end")


def arrays(model: str, speech: Path) -> None:
    predictor, rng = Predictor(model, any_sound=True), np.random.default_rng(0)
    groups: dict[str, list[Microphone]] = {
        "random arrays": [scattered_array(rng, flat=bool(n % 2)) for n in range(50)],
        **{name: [keras_seld.microphone(name)] * 20 for name in ("respeaker-2mic", "stereo")},
    }
    for name, microphones in groups.items():
        errors = np.array(
            [talker_error(predictor, speech, own, seed) for seed, own in enumerate(microphones)]
        )
        print(
            f"{name}: {np.sum(errors <= 10)} of {len(errors)} within 10°,",
            f"median {np.median(errors):.1f}°, largest {errors.max():.1f}°",
        )


def interference_ratio_db(clip: np.ndarray, wanted: np.ndarray, other: np.ndarray) -> float:
    """In each band, the clip is split by least squares into filtered copies of both talkers."""
    talks = librosa.stft(np.concatenate([wanted, other]), n_fft=1024).transpose(1, 2, 0)
    parts = talks * (np.linalg.pinv(talks) @ librosa.stft(clip, n_fft=1024)[..., None]).mT
    powers = [np.sum(np.abs(half.sum(axis=-1)) ** 2) for half in np.split(parts, 2, axis=-1)]
    return float(10 * np.log10(powers[0] / powers[1]))


def clips(speech: Path) -> None:
    for name in ("ambix", "respeaker-6mic"):
        microphone, gains = keras_seld.microphone(name), []
        for seed in range(20):
            voices = talkers(speech, microphone, seed)
            first, here = next(voices)
            fold = microphone.ambiguity.fold
            second, there = next(v for v in voices if angle_degrees(fold(v[1]), fold(here)) >= 60)
            events = [
                WholeEvent(number, "speech", 0, np.tile(normalize(fold(direction)), (40, 1)))
                for number, direction in enumerate([here, there])
            ]
            audio = recorded(first + second, microphone, seed)
            found = keras_seld.extract(audio, events, SAMPLE_RATE, channels=microphone)
            for clip, pair in zip(found, [(first, second), (second, first)], strict=True):
                before = interference_ratio_db(audio[:, 0], *pair)
                gains.append(interference_ratio_db(clip, *pair) - before)
        print(f"{name}: {np.mean(gains):.1f} dB better on average, at least {min(gains):.1f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    for run in (scenes, arrays, clips):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        if run is not clips:
            command.add_argument("model")
        command.add_argument("data" if run is scenes else "speech", type=Path)
        if run is scenes:
            command.add_argument("--fold", default="dev-test")
            command.add_argument("--delays", type=float, nargs="*", default=[])
            command.add_argument("--merge-into")
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
