"""The whole package on built-in sounds: synthesise, train, score, export and plot."""

import shutil
from pathlib import Path

from keras_seld.config import Config
from keras_seld.export import export_model
from keras_seld.inference import Predictor
from keras_seld.inference.folders import predict_files
from keras_seld.metrics import evaluate
from keras_seld.synthesis import synthesize
from keras_seld.synthesis.generated import write_built_in_sounds
from keras_seld.training.run import train
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import refuse_to_replace, write_text
from keras_seld.utils.progress import log

_MARK = ".demo"
_PARTS = ("sounds", "data", "cache", "run", "predictions")
_SCENE_MINUTES_PER_TRAINING_MINUTE = 20


def run_demo(out: Path, *, minutes: float = 1.5, overwrite: bool = False) -> str:
    """Train for so many minutes, and return a report."""
    config = Config.parse({"model": {"name": "equivariant"}, "training": {"minutes": minutes}})
    _prepare(out, overwrite=overwrite)
    sounds, data, cache, run, predictions = (out / part for part in _PARTS)

    log("1/4  Placing five kinds of sound in simulated rooms")
    write_built_in_sounds(sounds)
    duration = min(max(_SCENE_MINUTES_PER_TRAINING_MINUTE * minutes, 3), 120)
    log(synthesize(sounds, data, duration_minutes=duration, scene_seconds=30))

    log(f"\n2/4  Training for {minutes:g} minutes")
    model = train(data, run, config.updated(data={"cache_dir": str(cache)}))

    log("\n3/4  Exporting to TFLite")
    log(export_model(model, run / "model.tflite"))

    log("\n4/4  Running the TFLite file on clips and rooms that training never met")
    predictor = Predictor(run / "model.tflite")
    tables = list(
        predict_files(predictor, [data / "foa_dev" / "dev-test"], predictions, extras=["plot"])
    )
    scores = evaluate(data / "metadata_dev" / "dev-test", predictions)
    assert isinstance(tables[0], Path)
    return f"{scores}\n\nModel: {run / 'model.tflite'}\nPicture: {tables[0].with_suffix('.png')}"


def _prepare(out: Path, *, overwrite: bool) -> None:
    """Clear away an earlier demo, and nothing else."""
    if not (out / _MARK).exists() and any((out / part).exists() for part in _PARTS):
        raise SELDError(f"{out}: holds files that are not the demo's; name another folder")
    refuse_to_replace([out / part for part in _PARTS], overwrite=overwrite)
    for part in _PARTS:
        shutil.rmtree(out / part, ignore_errors=True)
    write_text(out / _MARK, "")
