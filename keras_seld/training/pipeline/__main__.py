"""The process of a worker that makes batches. Its argument is the shared memory's descriptor."""

import sys

from keras_seld.training.pipeline.workers import serve

serve(int(sys.argv[1]))
