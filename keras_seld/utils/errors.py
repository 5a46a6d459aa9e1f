"""How the package reports what a user has to put right."""

import warnings
from collections.abc import Iterable


class SELDError(ValueError):
    """A fault in the input or the settings. The message names the file and the cause."""


class SELDWarning(UserWarning):
    """Something doubtful in the input, which did not stop the work."""


def warn(message: str) -> None:
    warnings.warn(message, SELDWarning, stacklevel=3)


def listed(items: Iterable[object], *, most: int = 8) -> str:
    """The first few items as text for a message, with a count of the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
