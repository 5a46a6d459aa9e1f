"""Making batches in worker processes, for when threads cannot keep up with training."""

import tempfile
import threading
import time
import weakref
from functools import cache
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from keras_seld.training.pipeline.batches import Batch, Batches
from keras_seld.utils.parallel import keep_freed_memory, usable_cores

_MOST_DEFAULT_WORKERS = 8
_TRIAL_SECONDS = 1.0
_IDLE_SECONDS = 120  # after which a worker ends, also when its parent was killed


class BatchSource:
    """`Batches.batch`, for the threads of tf.data or Keras to call.

    Augmentation takes the interpreter lock too often to gain much from threads. So unless
    `data.workers` decides, processes take over once there is work for more than one thread. A
    user's own augmentation may have state, and moves to processes only if `data.workers` says so.

    Attributes:
        parallel_calls: How many threads keep it busy.
    """

    def __init__(self, batches: Batches) -> None:
        self.parallel_calls = batches.workers or min(usable_cores(), _MOST_DEFAULT_WORKERS)
        keep_freed_memory()
        batches.batch(0)  # so that a fault is raised here, and not inside the framework
        self._batches, self._lock = batches, threading.Lock()
        self._pool = _Pool(batches, batches.workers) if batches.workers else None
        self._may_start = batches.workers is None and batches.augmentation is None
        self._trial_start, self._busy_seconds = time.monotonic(), 0.0

    def __call__(self, step: int) -> Batch:
        if self._pool:
            return self._pool.batch(step)
        start = time.monotonic()
        batch = self._batches.batch(step)
        if self._may_start:
            self._note_work(start, time.monotonic())
        return batch

    def _note_work(self, start: float, stop: float) -> None:
        with self._lock:
            self._busy_seconds += stop - max(start, self._trial_start)
            if (elapsed := stop - self._trial_start) >= _TRIAL_SECONDS:
                if self._busy_seconds > elapsed and not self._pool:
                    self._pool = _Pool(self._batches, self.parallel_calls)
                self._trial_start, self._busy_seconds = stop, 0.0


class _Pool:
    """loky's processes. Inputs come back in mapped files, which spares a pipe their size."""

    def __init__(self, batches: Batches, workers: int) -> None:
        from joblib.externals.loky import ProcessPoolExecutor
        from joblib.externals.loky.backend import resource_tracker

        folder = tempfile.mkdtemp(prefix="keras-seld-batches-")
        resource_tracker.register(folder, "folder")  # which removes it even after a kill
        weakref.finalize(self, resource_tracker.maybe_unlink, folder, "folder")
        self._free: SimpleQueue[tuple[Path, np.ndarray]] = SimpleQueue()
        for path in (Path(folder, f"{number}.npy") for number in range(workers)):
            np.save(path, np.zeros(batches.shapes[0], np.float32))
            self._free.put((path, np.load(path, mmap_mode="r")))
        self._executor = ProcessPoolExecutor(
            workers,
            timeout=_IDLE_SECONDS,
            initializer=_start_worker,
            initargs=[batches],
            env={"OMP_NUM_THREADS": "1"},
        )

    def batch(self, step: int) -> Batch:
        path, inputs = self._free.get()
        try:
            targets, weights = self._executor.submit(_fill, path, step).result()
            return np.array(inputs), targets, weights
        finally:
            self._free.put((path, inputs))


_batches_of_worker: list[Batches] = []


def _start_worker(batches: Batches) -> None:
    keep_freed_memory()
    _batches_of_worker.append(batches)


def _fill(path: Path, step: int) -> tuple[np.ndarray, np.ndarray]:
    return _batches_of_worker[0].batch(step, _mapped(path))[1:]


@cache
def _mapped(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r+"))
