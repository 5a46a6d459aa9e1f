"""What reaches the terminal: options as flags, failures of the frameworks, and no chatter."""

import ast
import re
import signal
import sys

import pytest

import keras_seld
from keras_seld.cli import commands, main
from keras_seld.cli.arguments import parse_arguments
from keras_seld.cli.messages import spelt
from tests.support import ROOT, python

COMMANDS = {
    "demo": [],
    "check": ["a"],
    "synthesize": ["a", "--out", "b"],
    "train": ["a", "--out", "b"],
    "tune": ["a", "--out", "b"],
    "predict": ["a", "b", "--out", "c"],
    "stream": ["a"],
    "evaluate": ["a", "b"],
    "export": ["a", "--out", "b"],
}
CHATTER = (
    "WARNING: All log messages before absl::InitializeLog() is called are written to STDERR\n"
    "I0000 00:00:1.5 7 cpu_feature_guard.cc:227] This TensorFlow binary is optimized\n"
    "E0000 00:00:1.6 7 cuda_platform.cc:57] failed call to cuInit: INTERNAL: CUDA error: "
    "Failed call to cuInit: UNKNOWN ERROR (303)\n"
    "INFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n"
)


def strings_in(node):
    """The strings under a node of a syntax tree, but for docstrings."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
    elif isinstance(node, ast.Constant):
        yield str(node.value)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from strings_in(child)


def messages_of_the_api():
    for path in (ROOT / "keras_seld").rglob("*.py"):
        if path.parent.name != "cli" and path.name != "errors.py":
            yield from strings_in(ast.parse(path.read_text("utf-8")))


def test_no_message_shows_a_backtick_or_a_flag_that_the_command_lacks(capsys):
    messages = [text for text in messages_of_the_api() if re.search(r"`|\s--[a-z]", text)]
    assert len(messages) > 10
    for command, words in COMMANDS.items():
        with pytest.raises(SystemExit):
            main([command, "--help"])
        usage = capsys.readouterr().out.split("\n\n")[0]
        flags, arguments = set(re.findall(r"--[a-z-]+", usage)), parse_arguments([command, *words])
        for text in (spelt(message, arguments) for message in messages):
            assert not re.search(r"`|=True|=\"", text), text
            assert set(re.findall(r"--[a-z][a-z-]+", text)) <= flags, (command, text)


@pytest.mark.parametrize(
    ("command", "message", "shown"),
    [
        ("train", 'odd; pass `data.channels="fuma"`', "odd; pass --channels fuma"),
        (
            "train",
            "set `data.check_directions=False`",
            "set data.check_directions = false in a --config file",
        ),
        ("predict", "a.csv: has no classes; pass `classes`", "a.csv: has no classes"),
        ("check", "more, which `keras-seld check` lists", "more, which keras-seld check lists"),
    ],
)
def test_options_are_spelt_as_the_command_takes_them(command, message, shown):
    assert spelt(message, parse_arguments([command, *COMMANDS[command]])) == shown


def test_a_value_out_of_range_is_reported_by_its_flag(capsys):
    assert main(["train", "a", "--out", "b", "--epochs", "0"]) == 1
    assert "--epochs: Input should be greater than or equal to 1" in capsys.readouterr().err


def test_running_out_of_memory_ends_in_two_lines(capsys, monkeypatch):
    import tensorflow as tf

    @tf.function
    def step(size):
        return tf.reduce_sum(tf.random.normal([size, size]))

    monkeypatch.setattr(
        keras_seld, "train", lambda *_, **__: step(tf.constant(2**28)), raising=False
    )
    assert main(["train", "a", "--out", "b"]) == 1
    cause, remedy = capsys.readouterr().err.splitlines()
    assert cause.startswith("error: out of memory: OOM when allocating tensor")
    assert "training.batch_size in a --config file" in remedy


def test_a_fault_of_the_package_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr(commands, "check", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        main(["check", "a"])


def run_native(text, ending):
    """Standard error of a command that writes to descriptor 2, and then ends in some way."""
    program = f"""
import ctypes, os, signal, sys
from keras_seld.cli import commands, main
def check(arguments):
    os.write(2, {(CHATTER + text).encode()})
    {ending}
commands.check = check
sys.exit(main(["check", "a"]))
"""
    return python("-c", program)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("ending", "status", "named"),
    [
        ("os.abort()", -signal.SIGABRT, "Aborted"),
        ("ctypes.string_at(0)", -signal.SIGSEGV, "Segmentation fault"),
        ("os.kill(os.getpid(), 9)", -9, ""),
        ("os._exit(3)", 3, ""),
    ],
)
def test_a_native_crash_shows_its_last_words(ending, status, named):
    result = run_native("free(): invalid pointer", ending)
    assert result.returncode == status
    assert "free(): invalid pointer" in result.stderr
    assert named in result.stderr
    assert not any(line in result.stderr for line in CHATTER.splitlines())


def test_a_command_that_ends_well_shows_only_failures():
    failure = "E0000 00:00:1.7 7 cuda_dnn.cc:522] Could not create cudnn handle: CUDNN_STATUS_X\n"
    result = run_native(f"W0000 00:00:1.6 7 a.cc:4] Ignored output_format.\n{failure}", "return 0")
    assert (result.returncode, result.stderr) == (0, failure)
