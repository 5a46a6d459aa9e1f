"""Long work: its messages, its progress bars, and spreading it over the cores."""

import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

MOST_NUMPY_THREADS = 4
"""On small arrays, more would only wait for the interpreter lock."""

Item = TypeVar("Item")
Result = TypeVar("Result")


# glibc hands blocks of a few megabytes back to the system as soon as they are free, and faulting
# them in again takes a third of the time of feature extraction. Freeing a larger one ends that.
np.empty(30 << 20, np.uint8)


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


logger = logging.getLogger("keras_seld")
logger.addHandler(_AboveBars())
logger.setLevel(logger.level or logging.INFO)
logger.propagate = False


def progress_bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A bar on standard error that appears after a second, unless the logger is silenced."""
    return tqdm(
        items,
        desc=description,
        delay=1 if sys.stderr.isatty() else 15,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        leave=False,
        dynamic_ncols=True,
        disable=logger.level > logging.INFO,
        **options,
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], description: str
) -> Iterator[Result]:
    """The results of NumPy work on each item, in order, from one thread for each core."""
    pool = ThreadPoolExecutor(usable_cores())
    try:
        with single_threaded_blas():
            yield from progress_bar(pool.map(work, items), description, total=len(items))
    finally:
        pool.shutdown(cancel_futures=True)


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Likewise for items that come one by one, of which only a few are held at a time."""
    threads = min(usable_cores(), MOST_NUMPY_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def single_threaded_blas() -> Any:
    """A context for work that has threads of its own, with which those of BLAS would compete."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes longer than a short prediction
