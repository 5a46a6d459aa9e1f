"""Keeping the frameworks' native chatter off the terminal, without hiding their failures.

Native code writes to file descriptor 2 whatever its log level is. So Python's standard error moves
to a copy of that, and the original leads to a small process that runs this file. It shows errors
at once and holds the rest back. As it outlives the command, it can still show the last lines after
a crash or a kill. It starts quickly because this file imports only from the standard library.
"""

import faulthandler
import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress

_ORDERLY_END, _FAILED_END = b"\0done\n", b"\0failed\n"
_HELD_LINES = 40

_ROUTINE = re.compile(
    rb"^\s*$|^I\d{4} |^INFO: |: I \S+\]|absl::InitializeLog|^To enable the following instructions"
    rb"|^fully_quantize: |Source Location Trace|^\S+\.cc:\d+$|Unable to register cu\w+ factory"
    rb"|cuInit.*(\(303\)|CUDA_ERROR_NO_DEVICE)"  # a machine with no driver, or with no GPU
)
_FAILURE = re.compile(
    rb"^F\d{4} |: F \S+\]|Cannot dlopen some GPU libraries"
    rb"|(?i:\b(cuda|cudnn|cublas|nccl|rocm)(?!\w*\.cc))(?=.*(?i:error|fail))"
    rb"|(?i:(error|fail|could not).*\b(cuda|cudnn|cublas|nccl|rocm|libdevice)(?!\w*\.cc))"
)


def report_crashes() -> None:
    """Have a native crash print its signal, and where Python was, on standard error."""
    if _owns_descriptor():
        faulthandler.enable(sys.stderr, all_threads=False)


@contextmanager
def filtered_native_output() -> Iterator[None]:
    """Filter descriptor 2. What was held back is shown unless the block ends without an error."""
    if not _owns_descriptor():
        yield
        return
    command = [sys.executable, "-I", "-S", __file__]
    # Its own session keeps it alive when a signal goes to the command's whole process group.
    with (
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=2, bufsize=0, start_new_session=True
        ) as watcher,
        os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace") as terminal,
    ):
        assert watcher.stdin is not None
        os.dup2(watcher.stdin.fileno(), 2)
        faulthandler.enable(terminal, all_threads=False)
        ending = _FAILED_END
        try:
            with redirect_stderr(terminal):
                yield
            ending = _ORDERLY_END
        finally:
            os.dup2(terminal.fileno(), 2)
            report_crashes()
            with suppress(OSError):
                watcher.stdin.write(b"\n" + ending)


def shown_lines(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Failures as they come and then, unless the end is orderly, the last of the other lines."""
    held: deque[bytes] = deque(maxlen=_HELD_LINES)
    for line in lines:
        if line == _ORDERLY_END:
            return
        if line == _FAILED_END:
            break
        if _ROUTINE.search(line):
            continue
        if _FAILURE.search(line):
            yield line
        else:
            held.append(line)
    yield from held


def _owns_descriptor() -> bool:
    """It is not so where a caller has redirected standard error, or there is none."""
    return sys.stderr is not None and sys.stderr is sys.__stderr__


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends it to every process of a console
    with suppress(OSError):
        for shown in shown_lines(sys.stdin.buffer):
            os.write(1, shown)
