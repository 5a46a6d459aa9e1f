"""The `keras-seld` command: arguments, messages and exit codes."""

import os
import platform
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext

from keras_seld.cli.arguments import parse_arguments
from keras_seld.cli.interrupts import interruptible


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 1 after a fault, 2 after wrong usage, 130 if interrupted."""
    arguments = parse_arguments(argv)
    if arguments.command in ("demo", "train", "tune") and "tensorflow" not in sys.modules:
        prefer_onednn()
    from keras_seld.cli import commands
    from keras_seld.cli.messages import (
        command_line_messages,
        framework_failure,
        missing_module,
        report,
    )
    from keras_seld.cli.native_output import filtered_native_output, report_crashes
    from keras_seld.utils.errors import SELDError

    run = getattr(commands, arguments.command.replace("-", "_"))
    report_crashes()
    with (
        command_line_messages(arguments),
        nullcontext() if arguments.debug else filtered_native_output(),
    ):
        if arguments.debug:
            return run(arguments) or 0
        try:
            with interruptible():
                return run(arguments) or 0
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return int(arguments.command != "stream")  # whose reader may stop at any time
        except (SELDError, OSError) as error:
            report(error)
        except ModuleNotFoundError as error:  # a light install, or a backend that is an extra
            report(missing_module(error))
        except KeyboardInterrupt:
            print(_stopped(arguments), file=sys.stderr)
            return 130
        except Exception as error:
            if (cause := framework_failure(error, arguments.command)) is None:
                raise
            report(cause)
        return 1


def prefer_onednn() -> None:
    """TensorFlow uses oneDNN by itself only on some processors. It trains faster on all of x86.

    The API leaves this to the user, since it makes convolutions of a single example very slow.
    """
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def _stopped(arguments: Namespace) -> str:
    if arguments.command not in ("train", "tune"):
        return "\nStopped."
    but = ", without --overwrite," if arguments.overwrite else ""
    return f"\nStopped. The same command{but} resumes."
