"""Compare variants of the equivariant model on recordings that they were not trained on.

    python ablation.py SOUNDS WORK [VARIANT...]

SOUNDS is the benchmark's train/ folder of clips. Every fourth of them is held out, and scenes are
made from both parts as for the benchmark, so that its test fold plays no part in any choice.
Each variant prints its SELD score, and that of the frames in which a class overlaps itself.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from accuracy import where_a_class_overlaps_itself

import keras_seld
from keras_seld import Config

DEFAULT = Config.for_model("equivariant").updated(training={"epochs": 14})
RUNS = {
    "default": DEFAULT,
    "other-seed": DEFAULT.updated(seed=1),
    "class-head": DEFAULT.updated(model={"head": "classes", "tracks": 3}),
    "conformer": DEFAULT.updated(model={"conformer_blocks": 1}),
    "one-block": DEFAULT.updated(model={"num_blocks": 1}),
    "adamw": DEFAULT.updated(training={"optimizer": "adamw", "learning_rate": 3e-3}),
    "activity-0.3": DEFAULT.updated(training={"activity_weight": 0.3}),
    "no-mixing": DEFAULT.updated(augment={"mix": 0}),
    "no-noise": DEFAULT.updated(augment={"noise": 0, "channel_error_db": 0}),
}

# The runs that a variant averages, and its options for prediction.
VARIANTS: dict[str, tuple[list[str], dict[str, Any]]] = {
    **{name: ([name], {}) for name in RUNS},
    "unfitted": (["default"], {"threshold": 0.5, "smoothing_frames": 0}),
    "ensemble": (["default", "other-seed"], {}),
}


def make_scenes(sounds: Path, work: Path) -> None:
    for folder in sounds.iterdir():
        for index, path in enumerate(sorted(folder.iterdir())):
            target = work / "sounds" / ("test" if index % 4 == 1 else "train") / folder.name
            target.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / path.name)
    script = Path(__file__).with_name("make_scenes.py")
    options = ["--sounds", str(work / "sounds"), "--seed", "5", "--test", "24"]
    subprocess.run([sys.executable, script, work / "scenes", *options], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sounds", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.variants if name not in VARIANTS]:
        parser.error(f"there is no variant {unknown[0]!r}; choose from {', '.join(VARIANTS)}")
    scenes = arguments.work / "scenes"
    if not (scenes / "classes.txt").exists():
        make_scenes(arguments.sounds, arguments.work)
    recordings = sorted(scenes.glob("foa_dev/dev-test/*.wav"))
    truths = list(map(keras_seld.read_labels, sorted(scenes.glob("metadata_dev/dev-test/*.csv"))))

    for name in arguments.variants:
        runs, options = VARIANTS[name]
        for run in runs:
            if not (arguments.work / run / "curves.png").exists():
                keras_seld.train(scenes, arguments.work / run, RUNS[run])
        predictor = keras_seld.Predictor([arguments.work / run for run in runs], **options)
        guesses = list(map(predictor, recordings))
        everywhere = keras_seld.score(truths, guesses, classes=predictor.info.classes)
        overlapped = keras_seld.score(
            list(map(where_a_class_overlaps_itself, truths, truths)),
            list(map(where_a_class_overlaps_itself, truths, guesses)),
            classes=predictor.info.classes,
            average="micro",
        )
        print(f"{name:14} {everywhere.seld_score:.3f} {overlapped.seld_score:.3f}", flush=True)


if __name__ == "__main__":
    main()
