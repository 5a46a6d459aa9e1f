"""The messages and progress bars of long work."""

import logging
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

from tqdm import tqdm


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `tqdm.write` draws the bars again, which only a terminal can wipe out.
        write = tqdm.write if sys.stderr.isatty() else print
        write(self.format(record), file=sys.stderr)


@cache
def get_logger() -> logging.Logger:
    """The package's logger. It gets its handler on first use, so that an import changes nothing."""
    logger = logging.getLogger("keras_seld")
    logger.addHandler(_AboveBars())
    logger.setLevel(logger.level or logging.INFO)
    logger.propagate = False
    return logger


def log(message: object) -> None:
    """Tell the user how the work is going, on standard error."""
    get_logger().info("%s", message)


def progress_bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A bar on standard error that appears after a second, unless the logger is silenced."""
    return tqdm(
        items,
        desc=description,
        delay=1 if sys.stderr.isatty() else 15,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        leave=False,
        dynamic_ncols=True,
        disable=get_logger().level > logging.INFO,
        **options,
    )
