"""Export for a 48 kHz device, as float32 and int8: python export.py MODEL OUT CALIBRATION..."""

import sys
from pathlib import Path

import keras_seld

source, out, *calibration = sys.argv[1:]
model = keras_seld.load_model(source)
for quantize in (None, "int8"):
    report = keras_seld.export_model(
        model,
        Path(out) / f"{quantize or 'float32'}.tflite",
        quantize=quantize,
        calibration=calibration,
        sample_rate=48_000,
    )
    print(report)
