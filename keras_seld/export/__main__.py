"""The process in which another backend's model is exported: MODEL REQUEST ANSWER_FILE."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from keras_seld.export.exporting import ExportRequest, export_on_tensorflow
from keras_seld.models.storage import load_model
from keras_seld.utils.errors import SELDError

source, request, answer = sys.argv[1:]
try:
    report = export_on_tensorflow(load_model(source), ExportRequest.model_validate_json(request))
    Path(answer).write_text(json.dumps(asdict(report)))
except SELDError as error:
    Path(answer).write_text(json.dumps(str(error)))
