"""The API's messages, warnings and errors as the command line shows them."""

import io
import logging
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from keras_seld.utils.errors import SELDWarning, as_flags
from keras_seld.utils.progress import get_logger

_FRAMEWORKS = ("tensorflow", "jax", "jaxlib", "torch")
_OPTION = re.compile(r"`((?:[a-z]+\.)?([a-z_]+))(?:=([^`]+))?`")
_INVALID_KEY = re.compile(r"(?<=[:;] )(?:[a-z]+\.)*([a-z_]+)(?=: (?:Input|must) )")
_OUT_OF_MEMORY = re.compile(r"out of memory|\bOOM\b|RESOURCE_EXHAUSTED|can't allocate", re.I)
_PREAMBLE = re.compile(r"\s|Exception encountered|<stack traces|.*:$|$")


@contextmanager
def command_line_messages(arguments: Namespace) -> Iterator[None]:
    """Spell all that the package logs for this command, and log its warnings on a line each."""

    def spell(record: logging.LogRecord) -> bool:
        record.msg, record.args = spelt(record.getMessage(), arguments), ()
        return True

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        get_logger().warning("warning: %s", message)

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a degree sign, in an ASCII locale
    filters = {get_logger(): spell}
    with ExitStack() as stack:
        if not arguments.debug:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            warnings.simplefilter("always", SELDWarning)
            warnings.showwarning = show
            for name in ("tensorflow", "absl", "jax", "matplotlib"):
                filters[logging.getLogger(name)] = is_error
        for logger, function in filters.items():
            logger.addFilter(function)
            stack.callback(logger.removeFilter, function)
        yield


def report(error: Exception | str) -> None:
    """Log a fault, with `error:` before each line."""
    if isinstance(error, OSError) and error.filename:
        error = f"{error.filename}: {error.strerror}"
    for line in str(error).splitlines():
        get_logger().error("error: %s", line)


def spelt(message: object, arguments: Namespace) -> str:
    """A message with each option as this command takes it: as a flag, or in its config file.

    A last clause that offers only what the command cannot take is left out. The bytes of a file
    name that are not UTF-8 are shown as escapes.
    """

    def is_flag(option: re.Match[str]) -> bool:
        return option[2] in arguments.flags

    def is_offered(option: re.Match[str]) -> bool:
        return is_flag(option) or "config" in arguments.flags

    def spell_option(option: re.Match[str]) -> str:
        key, _, value = option.groups()
        if is_flag(option):
            return as_flags(option[0])
        if not is_offered(option):
            return key.replace("_", " ")
        value = {"True": "true", "False": "false"}.get(value, value)
        return f"{key} = {value} in a --config file" if value else f"{key} in a --config file"

    def spell_remedy(clause: re.Match[str]) -> str:
        options = list(_OPTION.finditer(clause[0]))
        return "" if options and not any(map(is_offered, options)) else clause[0]

    def spell_key(key: re.Match[str]) -> str:
        given = key[1] in arguments.flags and getattr(arguments, key[1]) is not None
        return as_flags(f"`{key[1]}`") if given else key[0]

    text = re.sub(r"(?m)(;|, or) ((?!;|, or).)*$", spell_remedy, str(message))
    text = _INVALID_KEY.sub(spell_key, _OPTION.sub(spell_option, text))
    text = re.sub(r"`([^`\n]+)`", r"\1", text)
    return re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) & 0xFF:02x}", text)


def missing_module(error: ModuleNotFoundError) -> str:
    """A line on a library that is not installed. An install without Keras is the light one."""
    if find_spec("keras"):
        return f"this needs {error.name}, which is not installed"
    return (
        f"this needs {error.name}, which keras-seld-lite leaves out; install the full package, "
        "with pip install . in the repository"
    )


def framework_failure(error: Exception, command: str) -> str | None:
    """Two lines on a lack of memory or a framework's own error, or None for any other error."""
    text = re.sub(r"\x1b\[\d+m|\{\{.*?\}\} ?", "", str(error))
    causes = (line for line in text.splitlines() if not _PREAMBLE.match(line))
    cause = next(causes, type(error).__name__)[:300]
    # torch raises a plain RuntimeError for most of its failures.
    native = type(error).__module__.partition(".")[0] in _FRAMEWORKS or (
        isinstance(error, RuntimeError) and re.search(r"CUDA|cuDNN|CPUAllocator", text)
    )
    if isinstance(error, MemoryError) or (native and _OUT_OF_MEMORY.search(text)):
        remedy = (
            "lower `training.batch_size`, or take a smaller model"
            if command in ("train", "tune")
            else "close other programs, or use a machine with more"
        )
        return f"out of memory: {cause}\n{remedy}"
    return f"{cause}\n--debug shows all that the framework says" if native else None
