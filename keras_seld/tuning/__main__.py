"""One process of a search with several workers. The environment says which."""

import sys
from pathlib import Path

from keras_seld.training.folder import RunFolder
from keras_seld.tuning.hypermodel import SELDHyperModel
from keras_seld.tuning.search import run_trials
from keras_seld.tuning.workers import exit_with_parent

exit_with_parent()
folder = RunFolder(Path(sys.argv[1]), "tune")
run_trials(SELDHyperModel(folder.with_stored_split(folder.stored_config())), folder.path)
