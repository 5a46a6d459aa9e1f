"""A signal stops a command, wherever it arrives."""

import gc
import signal
import sys
import time
from contextlib import contextmanager

import pytest

from keras_seld.cli import commands, main

pytestmark = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])


@pytest.fixture(autouse=True)
def in_the_foreground():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@contextmanager
def collector_callback(callback):
    gc.callbacks.append(callback)
    try:
        yield
    finally:
        gc.callbacks.remove(callback)


def test_a_signal_in_a_callback_of_the_garbage_collector(number, monkeypatch, capsys):
    def command(_):
        with collector_callback(lambda phase, _: phase == "stop" and signal.raise_signal(number)):
            gc.collect(0)
        for _ in range(1000):
            time.sleep(0.01)

    before = sys.unraisablehook, signal.getsignal(number)
    monkeypatch.setattr(commands, "devices", command)
    assert main(["devices"]) == 130
    assert capsys.readouterr().err.strip() == "Stopped."
    assert (sys.unraisablehook, signal.getsignal(number)) == before


def test_a_signal_that_a_library_turns_into_an_error(number, monkeypatch):
    def command(_):
        try:
            signal.raise_signal(number)
        except KeyboardInterrupt:
            raise RuntimeError("the callback failed") from None

    monkeypatch.setattr(commands, "devices", command)
    assert main(["devices"]) == 130
