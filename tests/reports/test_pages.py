import os
import shutil

import numpy as np
import pytest
import soundfile

from keras_seld import Events, SELDError, evaluate, write_labels
from keras_seld.metrics.confusion import match_sources
from keras_seld.reports.pages import review_page

HOSTILE = '</script><img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def open_page():
    """Opens a file in headless Chromium, and fails on a script error or a request to a network."""
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must install chromium"
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))

        def visit(path):
            page.goto(path.as_uri())
            return page

        yield visit
    assert not faults


def test_the_review_page_sorts_filters_plays_and_keeps_text_as_text(open_page, tmp_path):
    (tmp_path / "a #1.clips").mkdir()
    soundfile.write(tmp_path / "a #1.clips/0001_dog.wav", np.zeros(12_000), 24_000, "PCM_24")
    rows = [
        {"file": HOSTILE if n % 2 else "a #1.wav", "class": HOSTILE if n % 100 == 1 else "dog"}
        | {"id": n, "onset": n, "offset": n + 1, "azimuth": n % 360 - 180, "elevation": 0}
        | {"confidence": n / 10_000, "clip": "a #1.clips/0001_dog.wav"}
        for n in range(10_000)
    ]
    (tmp_path / "review.html").write_text(
        review_page(HOSTILE, ["a #1.wav", HOSTILE], rows), "utf-8"
    )
    page = open_page(tmp_path / "review.html")
    assert page.title().endswith(HOSTILE) and page.locator("img").count() == 0
    assert page.inner_text("#summary") == "10000 of 10000 events"
    assert page.locator("tbody tr").count() == page.locator("audio").count() == 100

    for _ in range(2):
        page.get_by_role("button", name="Confidence").click()
    assert page.inner_text("tbody td:nth-child(2)") == "9999"
    page.select_option("#recording", index=2)
    page.get_by_label("dog").uncheck()
    assert page.inner_text("#summary") == "100 of 10000 events"
    assert page.inner_text("tbody td:nth-child(3)") == HOSTILE

    page.get_by_label("dog").check()
    timeline = page.locator("canvas").first
    timeline.click(position={"x": timeline.bounding_box()["width"] - 20, "y": 68})  # the last ones
    assert int(page.inner_text(".chosen td:nth-child(2)")) > 9900
    page.wait_for_function("document.querySelector('.chosen audio').duration === 0.5")


def system(folder, azimuths, class_index=0):
    folder.mkdir()
    (folder / "classes.txt").write_text(f"dog\n{HOSTILE}\n")
    for number, azimuth in enumerate(azimuths):
        events = Events.from_polar(range(10), class_index, 0, azimuth, 0)
        write_labels(folder / f"fold4_room{number % 2}_mix{number}.csv", events)
    return folder


def test_the_report_shows_the_confusion_and_where_the_errors_are(open_page, tmp_path):
    truth = system(tmp_path / "truth", [0, 90, 90])
    found = system(tmp_path / "found", [5, 90, 0], class_index=[0] * 6 + [1] * 4)
    evaluate(truth, found, report=tmp_path / "report.html", against=truth, intervals=True)
    page = open_page(tmp_path / "report.html")
    dog, _, spare = (
        row.split("\t")[1:] for row in page.locator(".matrix tr").all_inner_texts()[1:]
    )
    assert (dog, spare) == (["12", "8", "10"], ["6", "4", ""])
    titles = page.locator("h2").all_inner_texts()
    assert {"By file", "By room", "By azimuth", "By polyphony"} <= set(titles)
    assert "left\t20\t30.0%\t20.0%\t50.0%" in page.inner_text("main")
    assert page.locator("img").count() == 0


def test_a_report_on_detection_alone_speaks_of_no_angles(open_page, tmp_path):
    truth, found = system(tmp_path / "truth", [0]), system(tmp_path / "found", [90])
    evaluate(truth, found, metric="detection", report=tmp_path / "report.html")
    text = open_page(tmp_path / "report.html").inner_text("main")
    assert "1\t10\t100.0%" in text and "°" not in text


def test_a_report_replaces_only_an_earlier_one(tmp_path):
    truth = system(tmp_path / "truth", [0])
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(SELDError, match="never replaced"):
        evaluate(truth, truth, report=tmp_path / "mine.html", overwrite=True)
    evaluate(truth, truth, report=tmp_path / "report.html")
    with pytest.raises(SELDError, match="already there"):
        evaluate(truth, truth, report=tmp_path / "report.html")


def test_the_paired_difference_has_students_interval(tmp_path):
    errors = np.array([[2, 5, 11, 14], [1, 3, 10, 10]])
    truth = system(tmp_path / "truth", [0] * 4)
    ours, theirs = (system(tmp_path / name, row) for name, row in zip("ab", errors, strict=True))
    scores = evaluate(truth, ours, against=theirs, average="micro")
    reach = 3.182446 * np.std(errors[0] - errors[1], ddof=1) / 2
    assert scores.differences["localization_error"] == pytest.approx((2, 2 - reach, 2 + reach))


def test_a_prediction_stands_for_one_source_and_prefers_its_own_class():
    truth = Events.from_polar([0, 0, 0], [0, 1, 1], 0, [0, 10, 12], 0)
    found = Events.from_polar([0, 0, 1], [1, 2, 0], 0, [1, 11, 0], 0)
    matches = match_sources(truth, found)
    assert (matches.found_as.tolist(), matches.spare.tolist()) == ([-1, 1, 2], [0])
