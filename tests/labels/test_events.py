import pytest

from keras_seld import Events, SELDError

PETS = Events([0, 1, 2], [0, 1, 1], classes=["cat", "dog"])


def names_of(events):
    return [events.classes[index].lower() for index in events.class_index]


def test_names_are_kept_by_every_way_to_make_a_table():
    made = Events.from_polar([0], 1, 0, 90, 0, classes=["cat", "dog"])
    for events in (made, PETS[1:], PETS[:0], PETS.replace(source=3), PETS.on_the_horizon()):
        assert events.classes == ("cat", "dog")
    assert Events([0]).classes is None
    assert Events([0], classes=2).classes == ("0", "1")


def test_classes_are_renumbered_by_name():
    moved = PETS.with_classes(["Dog", "bird", "CAT"])
    assert moved.class_index.tolist() == [2, 0, 0]
    assert names_of(Events([0], 1).with_classes(["cat", "dog"])) == ["dog"]
    assert names_of(Events([0], 1, classes=2).with_classes(["cat", "dog"])) == ["dog"]
    assert names_of(Events([0], 1, classes=["1", "0"]).with_classes(["0", "1"])) == ["0"]
    with pytest.raises(SELDError, match="cat, which are not among"):
        PETS.with_classes(["dog", "bird"])


@pytest.mark.parametrize("index", [-1, 2])
def test_a_number_without_a_name_is_refused(index):
    with pytest.raises(SELDError, match="outside 0 to 1"):
        Events([0], index).with_classes(["cat", "dog"])


def test_joined_tables_never_mix_numberings():
    other = Events([3, 4], [0, 1], classes=["Dog", "bird"])
    joined = Events.concatenate([PETS, Events(), other])
    assert names_of(joined) == ["cat", "dog", "dog", "dog", "bird"]
    assert names_of(Events.concatenate([Events([9], 1), PETS]))[-1] == "dog"
    assert Events.concatenate([]).classes is None
    with pytest.raises(SELDError, match="no class names"):
        Events.concatenate([PETS, other, Events([9], 1)])
