"""Stopping a command with Ctrl-C or SIGTERM, wherever the signal finds it."""

import _thread
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_SECONDS = 0.01


@contextmanager
def interruptible() -> Iterator[None]:
    """Let both signals end the block with `KeyboardInterrupt`.

    Python drops an exception that is raised in a finalizer or in a callback of the garbage
    collector, and jax has such a callback. An interrupt that was dropped is raised again. Native
    code may turn one into another exception, which is turned back.
    """
    interrupted, previous_hook = False, sys.unraisablehook

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        if any(caller.f_code is retry.__code__ for caller, _ in traceback.walk_stack(frame)):
            _interrupt_soon()  # what the hook raises is dropped too
        else:
            raise KeyboardInterrupt

    def retry(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is KeyboardInterrupt:
            _interrupt_soon()
        else:
            previous_hook(dropped)

    previous = {signal.SIGTERM: signal.signal(signal.SIGTERM, interrupt)}
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as a shell's background job has it
        previous[signal.SIGINT] = signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = retry
    try:
        yield
    except Exception as error:
        if interrupted:
            raise KeyboardInterrupt from error
        raise
    finally:
        sys.unraisablehook = previous_hook
        for number, handler in previous.items():
            signal.signal(number, handler)


def _interrupt_soon() -> None:
    threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [signal.SIGTERM]).start()
