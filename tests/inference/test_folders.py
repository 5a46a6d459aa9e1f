import os

import numpy as np
import pytest
import soundfile

from keras_seld import Predictor, SELDError, SELDWarning, evaluate, read_labels
from keras_seld.inference import folders
from keras_seld.inference.folders import Finished, predict_files
from keras_seld.reports import plots
from tests.inference.test_predictor import Intensity
from tests.support import RATE, plane_wave


@pytest.fixture
def audio(tmp_path):
    (tmp_path / "audio/deep").mkdir(parents=True)
    for name, azimuth in (("a.wav", 30.4), ("deep/b.wav", -100)):
        soundfile.write(tmp_path / "audio" / name, plane_wave(azimuth, 10, 0.3), RATE)
    return tmp_path / "audio"


def run(inputs, out, name="any", **options):
    return list(predict_files(Predictor(Intensity(classes=[name])), inputs, out, **options))


def contents(folder):
    files = (path for path in folder.rglob("*") if ".keras-seld" not in str(path))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.is_file()}


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["a.csv", "deep/b.events.csv", "classes.txt", "deep"])
def test_a_foreign_file_stops_the_work_before_it_starts(audio, tmp_path, name, overwrite):
    (path := tmp_path / "out" / name).parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(SELDError, match=f"{name}: .*choose another output folder"):
        run([audio], tmp_path / "out", extras=["events"], overwrite=overwrite)
    assert contents(tmp_path / "out") == {name: b"mine"}


def test_own_files_are_replaced_only_with_overwrite_and_until_they_are_edited(audio, tmp_path):
    run([audio], out := tmp_path / "out", extras=["events", "audacity"])
    with pytest.raises(SELDError, match="`overwrite=True`"):
        run([audio], out)
    (out / "a.audacity.txt").write_text("edited")
    (out / "a.png").write_text("mine")
    assert run([audio / "a.wav"], out, overwrite=True) == [Finished(out / "a.csv", False)]
    assert set(contents(out)) == {
        *("a.csv", "a.audacity.txt", "a.png", "classes.txt", "_all.events.csv"),
        *("deep/b.csv", "deep/b.events.csv", "deep/b.audacity.txt"),
    }
    (out / "a.csv").write_text("0,0,0,90,0\n")
    with pytest.raises(SELDError, match="changed since"):
        run([audio], out, overwrite=True)


def test_other_classes_never_leave_older_predictions_behind(audio, tmp_path):
    run([audio], out := tmp_path / "out")
    before = contents(out)
    with pytest.raises(SELDError, match=r"b\.csv: would stay behind"):
        run([audio / "a.wav"], out, "dog", overwrite=True)
    assert contents(out) == before
    (audio / "deep/b.wav").write_text("broken")
    assert isinstance(run([audio], out, "dog", overwrite=True)[1], SELDError)
    assert contents(out) == {"a.csv": before["a.csv"], "classes.txt": b"dog\n"}


@pytest.mark.parametrize("second_class", ["any", "dog"])
def test_two_runs_share_a_folder_if_their_classes_agree(audio, tmp_path, second_class):
    out, nothing = tmp_path / "out", tmp_path / "empty"
    nothing.mkdir()
    second = predict_files(
        Predictor(Intensity(classes=[second_class])), [nothing, audio / "deep"], out
    )
    assert isinstance(next(second), SELDError)  # it has made its checks, and written nothing yet
    run([audio / "a.wav"], out)
    if second_class == "any":
        assert list(second) == [Finished(out / "b.csv", False)]
    else:
        with pytest.raises(SELDError, match="other classes"):
            next(second)
    assert (out / "classes.txt").read_text() == "any\n"


def test_a_submission_holds_nothing_but_label_files(audio, tmp_path):
    for overwrite in (False, True):
        run([audio], out := tmp_path / "out", label_format="submission", overwrite=overwrite)
        assert sorted(path.name for path in out.iterdir()) == ["a.csv", "b.csv"]
    assert (out / "a.csv").read_text().split() == [f"{frame},0,30,10" for frame in range(3)]
    with pytest.raises(SELDError, match="leave out `plot`"):
        run([audio], out, label_format="submission", extras=["plot"], overwrite=True)
    run([audio], tmp_path / "used")
    with pytest.raises(SELDError, match="a folder of their own"):
        run([audio], tmp_path / "used", label_format="submission", overwrite=True)


@pytest.mark.parametrize("label_format", ["submission", "cartesian"])
def test_a_folder_for_the_official_scorers_keeps_its_classes_beside_it(
    audio, tmp_path, label_format
):
    run([audio / "a.wav"], out := tmp_path / "out", "dog", label_format=label_format)
    assert [path.name for path in out.iterdir()] == ["a.csv"]
    (audio / "classes.txt").write_text("cat\ndog\n")
    (audio / "a.csv").write_text("".join(f"{frame},1,0,30,10\n" for frame in range(3)))
    assert evaluate(audio, out, average="micro").f_score == 1
    with pytest.raises(SELDError, match=r"a\.csv: would stay behind"):
        run([audio / "deep"], out, "cat", label_format=label_format)
    run([audio / "a.wav"], out, "cat", label_format=label_format, overwrite=True)
    assert evaluate(audio, out, average="micro").f_score == 0


@pytest.mark.parametrize("name", ["A.flac", "a.events.wav"])
def test_recordings_whose_results_would_collide_are_refused(audio, tmp_path, name):
    (audio / name).touch()
    with pytest.raises(SELDError, match="would all be written to"):
        run([audio], tmp_path / "out")


def test_the_plot_shows_labels_but_never_predictions(audio, tmp_path, monkeypatch):
    references = []

    def plot_events(events, path, *, reference, **options):
        references.append(reference)
        path.touch()

    monkeypatch.setattr(plots, "plot_events", plot_events)
    run([audio / "a.wav"], audio)
    (audio / "deep/b.csv").write_text("1,0,0,90,0\n")
    run([audio], tmp_path / "out", extras=["plot"])
    assert references[0] is None
    np.testing.assert_allclose(references[1].azimuth_degrees, [90])


def test_evaluate_takes_no_predictions_for_a_datasets_labels(audio, tmp_path):
    run([audio], out := tmp_path / "out")
    run([audio], audio)
    with pytest.raises(SELDError, match="only files that predict wrote"):
        evaluate(audio, out)
    (audio / "labels").mkdir()
    for name in "ab":
        (audio / f"labels/{name}.csv").write_text("0,0,0,150,0\n")
    assert evaluate(audio, out).f_score == 0
    with pytest.warns(SELDWarning, match="how the two agree"):
        assert evaluate(out, out).f_score == 1


def test_a_latin_1_name_gets_all_its_results(audio, tmp_path):
    stem = os.fsdecode(b"k\xfcche")
    path = (audio / "a.wav").rename(audio / f"{stem}.wav")
    for overwrite, extras in ((False, ()), (True, folders.EXTRAS)):
        ((table, _),) = run([path], tmp_path / "out", extras=extras, overwrite=overwrite)
    endings = (".csv", ".events.csv", ".audacity.txt", ".png", ".Table.1.selections.txt")
    endings += (".clips/0001_any.wav",)
    assert set(contents(tmp_path / "out")) == {
        "classes.txt",
        "_all.events.csv",
        *(stem + end for end in endings),
    }
    np.testing.assert_allclose(read_labels(table).azimuth_degrees, 30.4, atol=0.1)
