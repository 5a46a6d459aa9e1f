"""Batches from other processes, for when threads cannot keep an accelerator fed."""

import math
import mmap
import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from keras_seld.training.pipeline.batches import Batch, Batches
from keras_seld.utils.parallel import usable_cores

WORKERS = min(usable_cores(), 8)

_TRIAL_SECONDS = 1.0


class BatchSource:
    """`Batches` by step, for several threads to call.

    Augmentation holds the interpreter lock too often to gain from threads. So once there is work
    for more than one, processes start and take over as they get ready. The batches are the same.
    """

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._idle: deque[_Worker] = deque()
        self._lock = threading.Lock()
        self._may_start = WORKERS > 1 and hasattr(os, "memfd_create")
        self._began, self._busy = math.inf, 0.0

    def __call__(self, step: int) -> Batch:
        place = divmod(int(step), len(self._batches))
        with suppress(IndexError, OSError):  # none is idle, or one has died and is dropped
            worker = self._idle.pop()
            batch = worker.batch(*place)
            self._idle.append(worker)
            return batch
        start = time.monotonic()
        batch = self._batches.batch(*place)
        self._count_in(start, time.monotonic())
        return batch

    def start_workers(self) -> None:
        """Returns when they are ready."""
        for worker in [_Worker(self._batches) for _ in range(WORKERS)]:
            with suppress(OSError):
                worker.prepare(self._batches)
                self._idle.append(worker)

    def _count_in(self, start: float, stop: float) -> None:
        with self._lock:
            if start < self._began:  # the first batches fill caches, and say nothing
                self._began = min(self._began, stop)
                return
            self._busy += stop - start
            if (elapsed := stop - self._began) < _TRIAL_SECONDS:
                return
            if self._may_start and self._busy > elapsed:
                self._may_start = False
                threading.Thread(target=self.start_workers, daemon=True).start()
            self._began, self._busy = stop, 0.0


class _Worker:
    """A process that writes batches into shared memory. It ends when its input is closed."""

    def __init__(self, batches: Batches) -> None:
        memory = os.memfd_create("batch")
        self._arrays = _shared_arrays(memory, batches)
        self._process = subprocess.Popen(
            [sys.executable, "-m", "keras_seld.training.pipeline", str(memory)],
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[memory],
        )
        os.close(memory)
        weakref.finalize(self, _end, self._process)

    def prepare(self, batches: Batches) -> None:
        self._ask(batches)

    def batch(self, epoch: int, index: int) -> Batch:
        self._ask((epoch, index))
        features, targets, weights = (array.copy() for array in self._arrays)
        return features, targets, weights

    def _ask(self, request: object) -> None:
        assert self._process.stdin and self._process.stdout
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        if not self._process.stdout.read(1):
            raise BrokenPipeError


def serve(memory: int) -> None:
    """A worker's life: it is sent the `Batches`, and then the epoch and index of each to make."""
    batches, place = pickle.load(sys.stdin.buffer), (0, 0)
    arrays = _shared_arrays(memory, batches)
    with suppress(EOFError):
        while True:
            batches.batch(*place, out=arrays)
            os.write(1, b".")
            place = pickle.load(sys.stdin.buffer)


def _shared_arrays(memory: int, batches: Batches) -> list[np.ndarray]:
    ends = np.cumsum([math.prod(shape) for shape in batches.shapes])
    os.ftruncate(memory, 4 * ends[-1])
    parts = np.split(np.frombuffer(mmap.mmap(memory, 0), np.float32), ends[:-1])
    return list(map(np.reshape, parts, batches.shapes))


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError):
        process.communicate()
