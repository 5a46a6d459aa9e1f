"""The process in which another backend's model is exported. Its argument is a working folder."""

import sys
from pathlib import Path

from keras_seld.export.conversion import convert_stored_job

convert_stored_job(Path(sys.argv[1]))
