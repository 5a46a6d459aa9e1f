"""The `keras-seld` command: arguments, messages and exit codes."""

import io
import logging
import os
import platform
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any, NoReturn

from keras_seld.cli.arguments import parse_arguments
from keras_seld.utils.errors import SELDError, SELDWarning, as_flags


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 1 after a fault, 2 after wrong usage, 130 if interrupted."""
    arguments = parse_arguments(argv)
    if arguments.command in ("demo", "train", "tune") and "tensorflow" not in sys.modules:
        prefer_onednn()
    from keras_seld.cli import commands

    run = getattr(commands, arguments.command)
    if arguments.debug:
        return run(arguments) or 0
    with _own_messages_only():
        previous = signal.signal(signal.SIGTERM, _interrupt)
        try:
            return run(arguments) or 0
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return int(arguments.command != "stream")  # whose reader may stop at any time
        except (SELDError, OSError) as error:
            commands.report(error)
            return 1
        except ModuleNotFoundError as error:  # a light install, or a backend that is an extra
            commands.report(SELDError(f"this needs {error.name}, which is not installed"))
            return 1
        except KeyboardInterrupt:
            resumes = arguments.command in ("train", "tune")
            but = ", without --overwrite," if resumes and arguments.overwrite else ""
            print("\nStopped." + f" The same command{but} resumes." * resumes, file=sys.stderr)
            return 130
        finally:
            signal.signal(signal.SIGTERM, previous)


def prefer_onednn() -> None:
    """TensorFlow uses oneDNN by itself only on some processors. It trains faster on all of x86.

    The API leaves this to the user, since it makes convolutions of a single example very slow.
    """
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def _interrupt(*_: Any) -> NoReturn:
    raise KeyboardInterrupt


@contextmanager
def _own_messages_only() -> Iterator[None]:
    """Show the package's warnings on one line each, and hide the frameworks' chatter.

    Their native code writes to file descriptor 2 whatever its log level is, so Python's standard
    error moves to a copy of that, and the original leads nowhere.
    """

    from keras_seld.utils.progress import get_logger

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        get_logger().warning("warning: %s", as_flags(message))

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        warnings.simplefilter("always", SELDWarning)
        warnings.showwarning = show
        for name in ("tensorflow", "absl", "jax", "matplotlib"):
            logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a degree sign, in an ASCII locale
        if sys.__stderr__ and sys.stderr is sys.__stderr__:
            copy = stack.enter_context(
                os.fdopen(os.dup(2), "w", 1, sys.__stderr__.encoding, "backslashreplace")
            )
            stack.enter_context(redirect_stderr(copy))
            stack.callback(os.dup2, copy.fileno(), 2)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        yield
