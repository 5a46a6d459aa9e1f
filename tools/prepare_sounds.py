"""Sort the isolated events of DCASE 2016 task 2 into the benchmark's two folds.

    python prepare_sounds.py DOWNLOAD OUT

DOWNLOAD is the folder `dcase2016_task2_train` of the task's public training set, with 220 files
such as `keysDrop012.wav`. OUT gets train/<class>/ and test/<class>/, mono FLAC at 24 kHz. Every
fourth file of a class, in name order, is a test file.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import soundfile
import soxr

RATE = 24_000


def prepare(download: Path, out: Path) -> None:
    classes = defaultdict(list)
    for path in sorted(download.glob("[!.]*.wav"), key=lambda path: path.name.lower()):
        classes[path.stem.lower().rstrip("0123456789")].append(path)
    if not classes:
        raise SystemExit(f"{download}: no WAV files")
    for name, paths in classes.items():
        for number, path in enumerate(paths, 1):
            samples, rate = soundfile.read(path, always_2d=True)
            folder = out / ("train" if number % 4 else "test") / name
            folder.mkdir(parents=True, exist_ok=True)
            mono = soxr.resample(samples.mean(axis=1), rate, RATE)
            soundfile.write(folder / f"{path.stem.lower()}.flac", mono, RATE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("download", type=Path)
    parser.add_argument("out", type=Path)
    prepare(**vars(parser.parse_args()))
