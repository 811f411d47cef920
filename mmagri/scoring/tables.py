"""Metrics as the report's tables. An int is a count, a key that ends in `_px` a length, the rest shares."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mmagri.scoring.glossary import GLOSSARY, SAME_GROUP, Term, titles_of

Metrics = Mapping[str, float]

_AVERAGE_PRECISIONS = ("mask/ap50", "mask/ap", "box/ap50", "box/ap")
_BY_CLASS = (*(f"instance/{name}" for name in titles_of("instance")), *_AVERAGE_PRECISIONS, "pixel/iou")
_CONDITIONS = {"instance/precision": "Object precision", "instance/recall": "Object recall"}
_HEADLINES = _CONDITIONS | {key: GLOSSARY[key].title for key in _AVERAGE_PRECISIONS}
_KEY = re.compile(r"(?P<scope>class/.*/|)(?P<group>[^/]+)/(?P<middle>.*/|)(?P<name>[^/]+)", re.DOTALL)
NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""
    """The counts behind it, or why it was not measured."""
    interval: str = ""
    meaning: str = ""
    alarming: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]
    meanings: dict[str, str] = field(default_factory=dict)
    """What each metric means, by the title of its row or its column."""
    note: str = ""


def headline_cells(metrics: Metrics, own: Mapping[str, str]) -> dict[str, Cell]:
    """Return up to six cells by their titles: a job's `own` headlines (key: title), then the general ones."""
    titles = {**own, **{key: title for key, title in _HEADLINES.items() if key not in own}}
    present = [key for key in titles if key in metrics]
    return {titles[key]: metric_cell(metrics, key) for key in present[:6]}


def metric_table(
    title: str, metrics: Metrics, rows: Mapping[str, str], columns: Mapping[str, str], note: str = ""
) -> list[Table]:
    """Return one table, or none without metrics. `columns` maps a key's start to a title, `rows` its end."""
    keys = [(name, {column: start + end for start, column in columns.items()}) for end, name in rows.items()]
    return [replace(table, note=note) for table in _table(title, metrics, keys, metrics_in_rows=True)]


def breakdown_tables(metrics: Metrics, own: Mapping[str, str]) -> list[Table]:
    """Return the tables by class, by pixel and by condition. The last includes a job's `own` headlines."""
    classes = [(name, f"class/{name}/") for name in names_between(metrics, "class/", "/instance/f1")]
    by_class = [
        (name, {GLOSSARY[key].title: prefix + key for key in _BY_CLASS})
        for name, prefix in [*classes, ("All classes", "")]
    ]
    titles = {**_CONDITIONS, **own}
    by_condition = [
        (tag, {column: key.replace("/", f"/condition/{tag}/", 1) for key, column in titles.items()})
        for tag in names_between(metrics, "instance/condition/", "/f1")
    ]
    by_pixel = [("All classes", {title: f"pixel/{name}" for name, title in titles_of("pixel").items()})]
    return [
        *_table("Objects by class", metrics, by_class),
        *_table("Pixels", metrics, by_pixel),
        *_table("By condition", metrics, by_condition),
    ]


def names_between(metrics: Metrics, start: str, end: str) -> list[str]:
    """Found by both ends of the key, since a name may hold a slash."""
    return [key[len(start) : -len(end)] for key in metrics if key.startswith(start) and key.endswith(end)]


def metric_cell(metrics: Metrics, key: str) -> Cell:
    """Return a metric as text, with the counts, the interval and the meaning that the glossary gives it."""
    if key not in metrics:
        return Cell("\N{EN DASH}")
    term, related = _look_up(metrics, key)
    if not term.is_measured(related):
        return Cell(NOT_MEASURED, term.lack, meaning=term.meaning)
    try:
        note = term.counts.format_map({name: f"{count:,}" for name, count in related.items()})
    except KeyError:  # metrics that an earlier version stored in a checkpoint
        note = ""
    has_interval = f"{key}_low" in metrics
    interval = interval_text(metrics[f"{key}_low"], metrics[f"{key}_high"]) if has_interval else ""
    is_harm = key.rpartition("/")[2].startswith(("harmful", "on_"))
    return Cell(_value_text(key, metrics[key]), note, interval, term.meaning, is_harm and metrics[key] > 0)


def with_nulls(metrics: Metrics) -> dict[str, float | None]:
    """Return the metrics with None for each that could not be measured, since a 0 would read as safe."""
    stored: dict[str, float | None] = {}
    for key, value in metrics.items():
        term, related = _look_up(metrics, key)
        stored[key] = value if term.is_measured(related) else None
    return stored


def interval_text(low: float, high: float) -> str:
    return f"{100 * low:.0f}\N{EN DASH}{high:.0%}"


def _value_text(key: str, value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if key.startswith("rate/"):  # impurity rates are a few percent, and their errors far less
        return f"{value:.2%}"
    return f"{value:.1f} px" if key.endswith("_px") else f"{value:.1%}"


def _look_up(metrics: Metrics, key: str) -> tuple[Term, dict[str, float]]:
    """Return the key's term, and the metrics of the same group, class and condition by their last names."""
    if not (parts := _KEY.fullmatch(key)):
        return Term(), {}
    scope, group, middle, name = parts.groups()
    start = f"{scope}{group}/{middle}"
    related = {other[len(start) :]: value for other, value in metrics.items() if other.startswith(start)}
    if (labels := f"{scope}instance/{middle}labels") in metrics:
        related["labels"] = metrics[labels]
    general = f"{SAME_GROUP.get(group, group)}/{'' if middle.startswith('condition/') else middle}{name}"
    return GLOSSARY.get(general, Term()), related


def _table(
    title: str, metrics: Metrics, keys: list[tuple[str, dict[str, str]]], metrics_in_rows: bool = False
) -> list[Table]:
    """Return one table from each row's name and its key in each column, or none if no metric is there."""
    columns = list(dict.fromkeys(column for _, row in keys for column, key in row.items() if key in metrics))
    rows = [
        (name, [metric_cell(metrics, row[column]) for column in columns])
        for name, row in keys
        if any(key in metrics for key in row.values())
    ]
    meanings = {}
    for name, cells in rows:
        for column, cell in zip(columns, cells, strict=True):
            if cell.meaning:
                meanings[name if metrics_in_rows else column] = cell.meaning
    return [Table(title, columns, rows, meanings)] if columns else []
