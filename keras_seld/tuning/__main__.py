"""One process of a search with several workers. The environment says which."""

import sys
from pathlib import Path

from keras_seld.config import Config
from keras_seld.tuning.hypermodel import SELDHyperModel
from keras_seld.tuning.search import run_trials
from keras_seld.tuning.workers import exit_with_parent

exit_with_parent()
folder = Path(sys.argv[1])
run_trials(SELDHyperModel(Config.load(folder / "config.toml")), folder)
