"""The page of `evaluate`: confusion between classes, and where the errors lie."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_seld.labels.events import Events
from keras_seld.labels.files import room_number
from keras_seld.labels.whole_events import whole_events
from keras_seld.metrics.confusion import NOTHING, Matches, match_sources
from keras_seld.metrics.event_scores import event_f_score
from keras_seld.metrics.scores import MEASURES, Recordings, Scores, score_recordings
from keras_seld.reports.pages import Section, render_page, table_section

_SECTORS = (
    "front",
    "front left",
    "left",
    "back left",
    "back",
    "back right",
    "right",
    "front right",
)
_HEIGHTS = ("under -30°", "-30° to -10°", "-10° to 10°", "10° to 30°", "over 30°")


def evaluation_page(title: str, recordings: Recordings, scores: Scores) -> str:
    """The report on pairs of references and predictions, whose overall scores are known."""
    pairs = list(recordings.values())
    directions = scores.localization_error is not None
    if not directions:
        pairs = [(a.replace(direction=(1, 0, 0)), b.replace(direction=(1, 0, 0))) for a, b in pairs]
    matches = [match_sources(*pair) for pair in pairs]
    rooms = defaultdict(list)
    for name in recordings:
        if (room := room_number(Path(name).stem)) is not None:
            rooms[room].append(name)
    sections = [
        _summary(scores, pairs),
        table_section("By class", "", [_class_row(*item) for item in scores.per_class.items()]),
        _confusion(list(scores.per_class), pairs, matches, directions=directions),
        *_by_source(pairs, matches, directions=directions),
    ]
    groupings = {
        "room": {f"room {room}": names for room, names in sorted(rooms.items())},
        "file": {Path(name).name: [name] for name in recordings},
    }
    sections += [
        _by_group(kind, groups, recordings, scores) for kind, groups in groupings.items() if groups
    ]
    return render_page(title, scores.heading, sections)


def _cells(scores: Any, keys: Sequence[str] = tuple(MEASURES)) -> dict[str, str]:
    values = {key: getattr(scores, key, None) for key in keys}
    return {
        MEASURES[k].title: MEASURES[k].style.format(v) for k, v in values.items() if v is not None
    }


def _summary(scores: Scores, pairs: Sequence[tuple[Events, Events]]) -> Section:
    rows = []
    for key, measure in MEASURES.items():
        if (value := getattr(scores, key)) is None:
            continue
        rows.append({"score": measure.title, "value": measure.style.format(value)})
        if scores.intervals is not None:
            rows[-1]["95 % interval"] = measure.span(scores.intervals.get(key, ()))
        if scores.differences is not None:
            rows[-1]["less the other system's"] = measure.change(scores.differences.get(key))
    runs = ([whole_events(pair[side]) for pair in pairs] for side in (0, 1))
    text = (
        f"Unbroken runs of one source have an F-score of {event_f_score(*runs):.1%}, with onsets "
        "within 0.2 s."
    )
    return table_section("Scores", text, rows)


def _class_row(name: str, scores: Any) -> dict[str, Any]:
    return {
        "class": name,
        "references": scores.references,
        "precision": f"{scores.precision:.1%}",
        "recall": f"{scores.recall:.1%}",
        **_cells(scores, ("f_score", "localization_error", "localization_recall")),
        "false alarms an hour": round(scores.false_alarms_per_hour),
    }


def _where(*, directions: bool) -> str:
    return "within 20°" if directions else "in the same frame"


def _confusion(
    names: list[str],
    pairs: Sequence[tuple[Events, Events]],
    matches: Sequence[Matches],
    *,
    directions: bool,
) -> Section:
    counts = np.zeros((len(names) + 1, len(names) + 1), int)
    for (truth, _), match in zip(pairs, matches, strict=True):
        np.add.at(counts, (truth.class_index, match.found_as), 1)
        np.add.at(counts[NOTHING], match.spare, 1)
    shown = np.flatnonzero((counts.sum(axis=0) + counts.sum(axis=1))[:-1]).tolist()
    return {
        "kind": "matrix",
        "title": "Confusion",
        "text": "Frames of each true class (rows), by what was predicted "
        f"{_where(directions=directions)} (columns).",
        "row_titles": [*(names[index] for index in shown), "(no source)"],
        "column_titles": [*(names[index] for index in shown), "(missed)"],
        "counts": counts[np.ix_([*shown, NOTHING], [*shown, NOTHING])].tolist(),
    }


def _by_source(
    pairs: Sequence[tuple[Events, Events]], matches: Sequence[Matches], *, directions: bool
) -> list[Section]:
    truths = [truth for truth, _ in pairs]
    classes = np.concatenate([truth.class_index for truth in truths])
    found_as = np.concatenate([match.found_as for match in matches])
    degrees = np.concatenate([match.degrees for match in matches])

    def section(title: str, groups: np.ndarray, names: Sequence[object]) -> Section:
        rows = []
        for group in np.unique(groups):
            inside = groups == group
            found, missed = found_as[inside] == classes[inside], found_as[inside] == NOTHING
            row = {
                title: str(names[group]),
                "frames": int(inside.sum()),
                "found": f"{found.mean():.1%}",
                "taken for another class": f"{(~found & ~missed).mean():.1%}",
                "missed": f"{missed.mean():.1%}",
            }
            error = f"{degrees[inside][found].mean():.1f}°" if found.any() else ""
            rows.append(row | ({"error of those found": error} if directions else {}))
        text = (
            "Each true source counts once in each frame. It is found if its class was predicted "
            f"{_where(directions=directions)}."
        )
        return table_section(f"By {title}", text, rows)

    if not len(classes):
        return []
    frames = [np.unique_all(truth.frame) for truth in truths]
    polyphony = np.concatenate([some.counts[some.inverse_indices] for some in frames])
    sections = [section("polyphony", polyphony, range(polyphony.max() + 1))]
    if directions:
        azimuths = np.concatenate([truth.azimuth_degrees for truth in truths])
        elevations = np.concatenate([truth.elevation_degrees for truth in truths])
        sections.append(section("azimuth", np.rint(azimuths / 45).astype(int) % 8, _SECTORS))
        sections.append(section("elevation", np.digitize(elevations, [-30, -10, 10, 30]), _HEIGHTS))
    return sections


def _by_group(
    kind: str, groups: Mapping[str, Sequence[str]], recordings: Recordings, overall: Scores
) -> Section:
    rows = []
    for title, names in groups.items():
        some = {name: recordings[name] for name in names}
        scores = score_recordings(
            some, list(overall.per_class), metric=overall.metric, average="micro"
        )
        references = sum(part.references for part in scores.per_class.values())
        rows.append({kind: title, "references": references, **_cells(scores)})
    return table_section(f"By {kind}", "Micro averages, since few classes occur in each.", rows)
