"""The whole package on built-in sounds: synthesise, train, score, export and plot."""

import tempfile
from pathlib import Path

from keras_seld.config import Config
from keras_seld.datasets.layouts import find_audio
from keras_seld.evaluation import evaluate
from keras_seld.export import export_model
from keras_seld.export.destination import require_destination
from keras_seld.inference import Predictor
from keras_seld.inference.folders import predict_files
from keras_seld.synthesis import synthesize
from keras_seld.synthesis.generated import write_built_in_sounds
from keras_seld.training.run import train
from keras_seld.utils.constants import AUDIO_SUFFIXES
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import find_files
from keras_seld.utils.outputs import OutputFolder, written_by
from keras_seld.utils.progress import log

_SCENE_MINUTES_PER_TRAINING_MINUTE = 20


def run_demo(out: Path, *, minutes: float = 1.5, overwrite: bool = False) -> str:
    """Train for so many minutes, and return a report. Each step replaces only its own files."""
    config = Config.parse({"model": {"name": "equivariant"}, "training": {"minutes": minutes}})
    data, run, predictions = out / "data", out / "run", out / "predictions"
    tflite = run / "model.tflite"
    test_audio = data / "foa_dev" / "dev-test"
    require_destination(tflite, overwrite=overwrite)
    _require_only_scenes(data)

    log("1/4  Placing five kinds of sound in simulated rooms")
    duration = min(max(_SCENE_MINUTES_PER_TRAINING_MINUTE * minutes, 3), 120)
    _make_scenes(out / "sounds", data, duration_minutes=duration, overwrite=overwrite)
    tables = [predictions / f"{audio.stem}.csv" for audio in find_audio(test_audio)]
    pictures = [table.with_suffix(".png") for table in tables]
    OutputFolder(predictions, "predict").require_free(tables + pictures, overwrite=overwrite)

    log(f"\n2/4  Training for {minutes:g} minutes")
    with tempfile.TemporaryDirectory() as cache:
        model = train(data, run, config.updated(data={"cache_dir": cache}), overwrite=overwrite)

    log("\n3/4  Exporting to TFLite")
    log(export_model(model, tflite, overwrite=overwrite))

    log("\n4/4  Running the TFLite file on clips and rooms that training never met")
    for result in predict_files(
        Predictor(tflite), [test_audio], predictions, extras=["plot"], overwrite=overwrite
    ):
        if isinstance(result, SELDError):
            raise result
    scores = evaluate(data / "metadata_dev" / "dev-test", predictions)
    return f"{scores}\n\nModel: {tflite}\nPicture: {pictures[0]}"


def _require_only_scenes(data: Path) -> None:
    """The demo would train on any recording in its dataset, and be scored on it."""
    recordings = find_files(data, AUDIO_SUFFIXES) if data.is_dir() else []
    if foreign := sorted(set(recordings) - written_by("synthesize", recordings)):
        raise SELDError(
            f"{listed(foreign, most=3)}: not written by this demo, which would take it for one of "
            "its scenes; move it away, or choose another output folder"
        )


def _make_scenes(sounds: Path, data: Path, *, duration_minutes: float, overwrite: bool) -> None:
    """The scenes are made before the clips move into `sounds`, where a user's own may lie."""
    folder = OutputFolder(sounds, "demo")
    with folder.locked(), folder.write_tree() as draft:
        write_built_in_sounds(draft)
        clips = [sounds / clip.relative_to(draft) for clip in sorted(draft.rglob("*.wav"))]
        folder.require_free(clips, overwrite=overwrite)
        summary = synthesize(
            draft, data, duration_minutes=duration_minutes, scene_seconds=30, overwrite=overwrite
        )
    log(summary)
