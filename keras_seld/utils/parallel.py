"""Spreading NumPy work over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from keras_seld.utils.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def map_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Likewise for items that come one by one, of which only a few are held."""
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def single_threaded_blas() -> Any:
    """A context for work that has threads of its own, with which those of BLAS would compete."""
    keep_freed_memory()
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def keep_freed_memory() -> None:
    """Make glibc reuse blocks of a few megabytes, by freeing a larger one once.

    It would hand them back to the system, and faulting them in again takes a third of the time of
    feature extraction.
    """
    np.empty(30 << 20, np.uint8)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes longer than a short prediction
