"""`python -m keras_seld` is the `keras-seld` command."""

import sys

from keras_seld.cli import main

sys.exit(main())
