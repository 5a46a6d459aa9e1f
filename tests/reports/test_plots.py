import numpy as np
import pytest

from keras_seld import Events, SELDError, plot_events
from tests.support import RATE, events_of, plane_wave


def test_a_source_on_the_left_is_drawn_on_the_left_and_one_in_front_on_top():
    figure = plot_events(events_of([(0, 0, 0, 90, 0), (1, 0, 0, 0, 0)]))
    figure.draw_without_rendering()
    above = next(axes for axes in figure.axes if axes.name == "polar")
    left, front = above.transData.transform(above.collections[-1].get_offsets())
    centre = above.transData.transform((0, 0))
    assert left[0] < centre[0] - 50
    assert front[1] > centre[1] + 50


def test_a_source_that_passes_behind_draws_no_line_across_the_plot():
    figure = plot_events(events_of([(0, 0, 0, 179, 0), (1, 0, 0, -179, 0)]))
    assert not any(axes.lines for axes in figure.axes)


def test_names_stay_text_and_files_are_not_replaced(tmp_path):
    events, path = events_of([(0, 0, 0, 0, 0)]), tmp_path / "plot.png"
    options = {"audio": plane_wave(0, 0), "sample_rate": RATE, "reference": events}
    plot_events(events, path, classes=[r"$\nonsense{$"], title="$_$ caf\udce9", **options)
    assert path.read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SELDError, match="overwrite=True"):
        plot_events(events, path)


def test_silence_with_no_events_spans_the_recording():
    figure = plot_events(Events(), audio=np.zeros((3 * RATE, 4)), sample_rate=RATE)
    assert figure.axes[0].get_xlim() == (0, 3)


def activity_rows(figure):
    """The class names of the rows in which the reference and the detections are drawn."""
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    return [[names[int(y)] for _, y in c.get_offsets()] for c in figure.axes[0].collections]


def test_the_reference_is_aligned_by_class_name():
    events = Events([0, 1], [0, 1], classes=["dog", "door"])
    reference = Events([0, 1, 2], [2, 1, 0], classes=["bell", "Door", "dog"])
    expected = [["dog", "door", "bell"], ["dog", "door"]]
    assert activity_rows(plot_events(events, reference=reference)) == expected
    bare = Events([0], [1])
    assert (
        activity_rows(plot_events(bare, classes=["dog", "door"], reference=bare)) == [["door"]] * 2
    )
    assert activity_rows(plot_events(bare)) == [["1"]]
