"""The whole package on built-in sounds: synthesise, train, score, export and plot."""

import tempfile
from pathlib import Path

from keras_seld.config import Config
from keras_seld.export import export_model
from keras_seld.export.destination import require_destination
from keras_seld.inference import Predictor
from keras_seld.inference.folders import predict_files
from keras_seld.metrics import evaluate
from keras_seld.synthesis import synthesize
from keras_seld.synthesis.generated import write_built_in_sounds
from keras_seld.training.run import train
from keras_seld.utils.errors import SELDError
from keras_seld.utils.outputs import OutputFolder
from keras_seld.utils.progress import log

_SCENE_MINUTES_PER_TRAINING_MINUTE = 20


def run_demo(out: Path, *, minutes: float = 1.5, overwrite: bool = False) -> str:
    """Train for so many minutes, and return a report. Each step replaces only its own files."""
    config = Config.parse({"model": {"name": "equivariant"}, "training": {"minutes": minutes}})
    data, run, predictions = out / "data", out / "run", out / "predictions"
    tflite = run / "model.tflite"
    require_destination(tflite, overwrite=overwrite)

    log("1/4  Placing five kinds of sound in simulated rooms")
    duration = min(max(_SCENE_MINUTES_PER_TRAINING_MINUTE * minutes, 3), 120)
    _make_scenes(out / "sounds", data, duration_minutes=duration, overwrite=overwrite)

    log(f"\n2/4  Training for {minutes:g} minutes")
    with tempfile.TemporaryDirectory() as cache:
        model = train(data, run, config.updated(data={"cache_dir": cache}), overwrite=overwrite)

    log("\n3/4  Exporting to TFLite")
    log(export_model(model, tflite, overwrite=overwrite))

    log("\n4/4  Running the TFLite file on clips and rooms that training never met")
    audio = [data / "foa_dev" / "dev-test"]
    tables = []
    for result in predict_files(
        Predictor(tflite), audio, predictions, extras=["plot"], overwrite=overwrite
    ):
        if isinstance(result, SELDError):
            raise result
        tables.append(result)
    scores = evaluate(data / "metadata_dev" / "dev-test", predictions)
    return f"{scores}\n\nModel: {tflite}\nPicture: {tables[0].with_suffix('.png')}"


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
