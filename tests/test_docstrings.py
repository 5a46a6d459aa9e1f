"""Every public name explains itself, with an example that runs."""

import doctest
import inspect
import shutil

import keras
import numpy as np
import pytest

import keras_seld
from keras_seld import architectures
from keras_seld.synthesis.generated import write_built_in_sounds
from tests.support import CLASSES, write_dataset, write_recording

PUBLIC = {
    name: getattr(module, name)
    for module in (keras_seld, keras_seld.layers)
    for name in module.__all__
    if name != "layers"
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write_dataset(folder / "dataset")
    write_recording(folder / "recording.wav")
    (folder / "classes.txt").write_text("\n".join(CLASSES))
    write_built_in_sounds(folder / "sounds", clips_per_class=3)
    return folder


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_names_each_argument_and_its_example_runs(name, files, tmp_path, monkeypatch):
    thing = PUBLIC[name]
    assert "Example" in thing.__doc__
    if inspect.isfunction(thing):
        for argument in inspect.signature(thing).parameters:
            assert f"{argument}:" in thing.__doc__
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setattr(architectures, "_registered", {})
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    names = {"keras": keras, "keras_seld": keras_seld, "np": np}
    for example in doctest.DocTestFinder().find(thing, name, globs=names):
        runner.run(example)
    assert (runner.failures, runner.tries > 0) == (0, True)
