"""Messages and progress bars for long work. Both follow the level of the package's logger."""

import logging
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

logger = logging.getLogger("keras_seld")


def progress_bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A bar on standard error that appears after a second, unless the logger is silenced."""
    return tqdm(
        items,
        desc=description,
        delay=1,
        mininterval=0.5,
        leave=False,
        dynamic_ncols=True,
        disable=logger.level > logging.INFO,
        **options,
    )
