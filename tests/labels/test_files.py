import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_seld import Events, SELDError, SELDWarning, read_labels, write_event_list, write_labels
from keras_seld.labels.files import read_label_files
from keras_seld.labels.formats import FORMAT_COLUMNS
from tests.support import assert_same_events, events_of

CLASSES = ["dog", "door, front", "=1+1"]
EXPECTED = events_of([(3, 0, 0, -90, 10.5), (4, 0, 0, -90, 10.5), (4, 1, 0, 30, -20)])
TIMED = "class,onset,offset,azimuth,elevation\n"
CLEAN = "3,0,0,-90,10.5\n4,0,0,-90,10.5\n4,1,0,30,-20\n"


def read(tmp_path, text, **options):
    (tmp_path / "labels.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_labels(tmp_path / "labels.csv", classes=CLASSES, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n,,,,,,\n\n"),
        CLEAN.replace("-90", "270"),
        CLEAN.replace("-", "\u2212"),
        "Kitchen, take 2, final\n\n" + CLEAN,
        "Kitchen, Monday, Zoom H3, second floor\n" + CLEAN,
        "Take 1, kitchen, Monday\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Labels for take 1\n" + CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# frame,class,source,azimuth,elevation\n" + CLEAN,
        "4,0,0,-90,10.5\n4,1,0,30,-20\n3,0,0,-90,10.5",
        "3,0,-90,10.5\n4,0,-90,10.5\n4,1,30,-20\n",
        "3,0,-90,10.5,120\n4,0,-90,10.5,120\n4,1,30,-20,80\n",
        CLEAN.replace("\n", ",150\n"),
        "Elevation,Class,AZIMUTH (deg),Frame\n"
        '10.5,Dog,-90,3\n10.5,dog,-90,4\n-20,"door, front",30,4',
        "My notes;;;;\nOffset [s];Onset [s];Label;Elevation;Azimuth\n"
        "0,5;0,4;door, front;-20;30\n0,5;0,3;DOG ;10,5;270\n",
        "sound_event_recording,start_time,end_time,ele,azi,dist\n"
        'dog,0.33,0.48,10.5,-90,2\n"door, front",0.4,0.41,-20,30,1\n',
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert_same_events(read(tmp_path, text), EXPECTED)


@pytest.mark.parametrize("text", ["", "\n\n", ",,,,\n", "frame,class,azimuth,elevation\n"])
def test_a_file_may_be_empty(tmp_path, text):
    assert len(read(tmp_path, text)) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "5,3,0,0,0", "line 4: class 3 is outside 0 to 2"),
        (CLEAN + "\n5,1,0,left,0", "line 5: 'left' in column 4 is not a number"),
        (CLEAN + "5,1,0,nan,0", "line 4: 'nan'"),
        (CLEAN + "5,1,0", "line 4: '' in column 4"),
        (CLEAN + "5,1,0,1,2,3", "line 4: 6 columns"),
        (CLEAN + "-1,1,0,0,0", "line 4: frame -1 is outside"),
        (CLEAN + "0.5,1,0,0,0", "line 4: frame 0.5 is not a whole number"),
        (CLEAN + "1000000000000,1,0,0,0", "line 4: frame 1000000000000 is outside"),
        (CLEAN + "5,1,0,0,120", "line 4: elevation 120 .* swapped"),
        ("x,1,0,0,0\n" + CLEAN, "line 1: 'x'"),
        ("0,1,0,0,0,1", "polar-distance .* or cartesian .*`label_format`"),
        ("0,0,0,0,1,0", "polar-distance .* or cartesian "),
        ("0,0,30,10,80", "polar .* or submission-distance "),
        ("0,1,0,0,250", "`label_format`"),
        ("0,1,0,0,0,0,0", "line 1: .*no direction"),
        ("3,0,,-90,10\n4,0,,-90,10", "line 1: '' in column 3"),
        ('class,start,end,az,el\ndog,0.5,1.5,0,0\ndog,0,"1,200",0,0', "line 3: .*'1,200'"),
        ("class,onset,offset,azimuth,elevation\ndog,3,5,7,5,40,10", "line 2: more cells"),
        ('class,start,end,az,el,note\ndog,1,2,0,0,"12 inch\ndog,3,4,0,0,', "line 2: .*quotes"),
        (TIMED + "dog,1.2,,,\ndog,2,3,90,0", "line 2: '' in column 3"),
        (TIMED + "dog,0:01,0:03,90,\ndog,0:04,0:05,90,", "line 2: give both azimuth and elevation"),
        (TIMED + "dog,0:01,0:03,left,up,far,loud", "line 2: more cells"),
        (TIMED + "dog\ndog,2,3,90,0", "line 2: '' in column 2"),
        (TIMED + ",ms,ms,deg,deg\ndog,2,3,90,0", "line 2: '' is not a class"),
        (TIMED + TIMED + "dog,2,3,90,0", "line 2: 'class' is not a class"),
        (TIMED + "dog,0,600000,0,0\n" * 3, "line 2: .*55 hours.* in seconds"),
        ("t,k,n,phi,theta\n" + CLEAN, "no column for frame"),
        ("999;0;0;10;20\n1,000;0;0;10;20", "line 2: .*decimals or thousands"),
        ("0,0,0,30,10,-150", "line 1: distance -150 is negative"),
        ("Dear reader", "neither a header nor"),
        ("class,onset (ms),offset (ms),azimuth,elevation\ndog,1,2,3,4", "no column for"),
        ("class,onset,offset,azimuth,elevation\ncat,1,2,3,4", "line 2: 'cat' is not a class"),
        ("class,onset,offset,azimuth,elevation\ndog,2,1,3,4", "line 2: offset 1 is before"),
        ("class,onset,offset,azimuth,elevation\ndog,0,1e11,3,4", "line 2: offset 1e11 is beyond"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(SELDError, match=f"labels.csv.*{message}"):
        read(tmp_path, text)


def test_the_form_is_decided_once_for_a_folder_and_a_bad_file_stays_alone(tmp_path):
    texts = {
        "a.csv": "0,0,10,20,50",
        "b.csv": "0,0,-170,20,300\n1,0,-170,20,300",
        "c.csv": "0,0,1,?,1",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    results = read_label_files(sorted(tmp_path.iterdir()), classes=None)
    assert results[tmp_path / "a.csv"].azimuth_degrees == pytest.approx([10])
    assert results[tmp_path / "a.csv"].distance_metres == pytest.approx([0.5])
    assert isinstance(results[tmp_path / "c.csv"], SELDError)


rows = st.tuples(
    st.integers(0, 10**6),
    st.integers(0, 2),
    st.integers(0, 5),
    st.integers(-180, 180),
    st.integers(-90, 90),
)


@given(st.lists(rows, max_size=8), st.sampled_from(list(FORMAT_COLUMNS)))
def test_what_is_written_is_read_back(tmp_path_factory, rows, form):
    if form == "dcase2025":  # which has no elevation
        rows = [(*row[:-1], 0) for row in rows]
    path, events = tmp_path_factory.mktemp("labels") / "a.csv", events_of(rows)
    write_labels(path, events, label_format=form)
    assert_same_events(read_labels(path, label_format=form), events, atol=1e-5)


def test_event_lists_have_a_row_for_each_run_and_no_formula(tmp_path):
    rows = [(3, 2, 0, 179, 0), (4, 2, 0, -179, 0), (7, 2, 0, 10, 5), (4, 1, 1, 90, 0)]
    write_event_list(tmp_path / "a.csv", events_of(rows), CLASSES)
    write_event_list(tmp_path / "a.txt", events_of(rows), CLASSES)
    assert (tmp_path / "a.csv").read_text().splitlines() == [
        "class,onset,offset,azimuth,elevation,confidence,id",
        "'=1+1,0.3,0.5,180,0,1.0,1",
        '"door, front",0.4,0.5,90,0,1.0,2',
        "'=1+1,0.7,0.8,10,5,1.0,3",
    ]
    assert (
        (tmp_path / "a.txt").read_text("utf-8").startswith("0.300000\t0.500000\t=1+1 (180°, 0°)\n")
    )
    assert read_labels(tmp_path / "a.csv", classes=CLASSES).class_index.tolist() == [2, 2, 1, 2]
    write_event_list(tmp_path / "none.csv", Events(), CLASSES)
    assert len(read_labels(tmp_path / "none.csv", classes=CLASSES)) == 0


def test_accents_match_however_they_are_encoded(tmp_path):
    (tmp_path / "a.csv").write_text("frame,class,azimuth,elevation\n0,Cafe\u0301,0,0", "utf-8")
    assert read_labels(tmp_path / "a.csv", classes=["dog", "caf\u00e9"]).class_index == [1]


def test_distances_become_metres_unless_their_unit_is_in_doubt(tmp_path):
    assert read(tmp_path, "0,0,0,10,20,150").distance_metres == pytest.approx([1.5])
    assert read(tmp_path, "0,0,0,1,0,0,1.5").distance_metres == pytest.approx([1.5])
    with pytest.warns(SELDWarning, match="should be in cm, but are around 1.5"):
        assert np.isnan(read(tmp_path, "0,0,0,10,20,1.5").distance_metres).all()
    for value in (1.5, 150):
        events = read(tmp_path, f"0,0,0,10,20,{value}", distance_unit="m")
        assert events.distance_metres == pytest.approx([value])


def test_a_named_format_settles_what_the_values_leave_open(tmp_path):
    polar = read(tmp_path, "0,0,0,0,1,0", label_format="polar-distance")
    assert (*polar.azimuth_degrees, *polar.elevation_degrees) == pytest.approx((0, 1))
    assert read(tmp_path, "0,0,0,0,1,0", label_format="cartesian").azimuth_degrees == [90]


def test_numbers_as_class_names_are_never_taken_for_positions(tmp_path):
    def indexes(title, *cells):
        rows = "".join(f"0,{cell},0,0\n" for cell in cells)
        (tmp_path / "a.csv").write_text(f"frame,{title},azimuth,elevation\n{rows}")
        return read_labels(tmp_path / "a.csv", classes=["1", "2", "3"]).class_index.tolist()

    assert indexes("class", 1, 2) == [0, 1]
    assert indexes("class_index", 1, 2) == [1, 2]
    for cells in ((1, 0), (0,)):
        with pytest.raises(SELDError, match=r"'0' is not a class.*class_index"):
            indexes("class", *cells)


@pytest.mark.parametrize(("cells", "sources"), [((7, 4), [7, 4]), (("Rex", "Fido"), [1, 0])])
def test_the_source_column_counts_beside_onsets(tmp_path, cells, sources):
    rows = "{},dog,0,0.1,0,0\n{},dog,0.1,0.2,0,0".format(*cells)
    assert read(tmp_path, f"source,{TIMED}{rows}").source.tolist() == sources


@pytest.mark.parametrize(
    ("label_format", "text"),
    [
        (None, "3,1,2,-100.4,-0.3,246\n"),
        ("submission", "3,1,-100,0\n"),
        ("submission-distance", "3,1,-100,0,246\n"),
        ("cartesian-distance", "3,1,2,-0.180517,-0.983558,-0.005236,2.46\n"),
    ],
)
def test_formats_have_their_precision_and_unit(tmp_path, label_format, text):
    events = events_of([(3, 1, 2, -100.4, -0.3)]).replace(distance_metres=2.456)
    write_labels(tmp_path / "a.csv", events, label_format=label_format)
    assert (tmp_path / "a.csv").read_text() == text
    again = read_labels(tmp_path / "a.csv")
    assert_same_events(again, events, atol=0.01)
    assert label_format == "submission" or again.distance_metres == pytest.approx([2.46])


def test_files_follow_the_class_list_of_their_folder(tmp_path):
    (tmp_path / "classes.txt").write_text("door\ndog\n")
    write_labels(tmp_path / "a.csv", Events([0], 0, classes=["dog", "door"]))
    assert (tmp_path / "a.csv").read_text() == "0,1,0,0,0\n"
    for names, index in ((None, 1), (2, 1), (["dog", "door"], 0), (["gate", "dog"], 1)):
        events = read_labels(tmp_path / "a.csv", classes=names)
        assert (events.class_index, events.classes[index]) == ([index], "dog")
    with pytest.raises(SELDError, match=r"classes\.txt.*cat.*another folder"):
        write_labels(tmp_path / "b.csv", Events([0], 0, classes=["cat"]))


def test_an_event_list_takes_its_names_from_the_events(tmp_path):
    for classes in (None, ["door", "dog"]):
        write_event_list(
            tmp_path / "a.txt", Events([0], 0, classes=["dog", "door"]), classes, overwrite=True
        )
        assert "\tdog " in (tmp_path / "a.txt").read_text("utf-8")
    with pytest.raises(SELDError, match="no class names"):
        write_event_list(tmp_path / "b.txt", Events([0]))
