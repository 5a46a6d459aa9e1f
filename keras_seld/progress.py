"""Long work: its messages, its progress bars, and spreading it over the cores."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        with threadpool_limits(1, "blas"):
            yield from progress_bar(pool.map(work, items), description, total=len(items))
    finally:
        pool.shutdown(cancel_futures=True)
