"""The messages and progress bars of long work."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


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
