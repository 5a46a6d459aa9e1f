"""How the package reports what a user has to put right.

A message names an option as a Python caller writes it, in backticks: `channels="fuma"`,
`overwrite=True`, `data.label_format`. The command line shows these as flags, through `as_flags`.
"""

import re
import warnings
from collections.abc import Iterable


class SELDError(ValueError):
    """A fault in the input or the settings. The message names the file and the cause.

    Example:
        >>> try:
        ...     keras_seld.load_model("missing.keras")
        ... except keras_seld.SELDError as error:
        ...     print(error)
        missing.keras: no such model...
    """


class SELDWarning(UserWarning):
    """Something suspect in the input, which did not stop the work.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=keras_seld.SELDWarning):
        ...     events = keras_seld.read_labels("recording.csv")  # any warning would now be raised
    """


def warn(message: str) -> None:
    """Issue a `SELDWarning`."""
    warnings.warn(message, SELDWarning, stacklevel=3)


def as_flags(message: object) -> str:
    """The message with its options spelt for the command line, as in `--channels fuma`."""

    def flag(option: re.Match[str]) -> str:
        name, value = option[1].replace("_", "-"), option[2]
        return f"--{name}" if value in (None, "True") else f"--{name} " + value.strip('"')

    return re.sub(r"`(?:[a-z]+\.)?([a-z_]+)(?:=([^`]+))?`", flag, str(message))


def listed(items: Iterable[object], *, most: int = 8) -> str:
    """The first few items as text for a message, with a count of the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
