"""Metrics as the report's tables. An int is a count, a key that ends in `_px` a length, the rest shares."""

from collections.abc import Mapping
from dataclasses import dataclass

Metrics = Mapping[str, float]

_INSTANCES = {
    "instance/labels": "Labels",
    "instance/precision": "Precision",
    "instance/recall": "Recall",
    "instance/f1": "F1",
    "mask/ap50": "Mask AP50",
    "mask/ap": "Mask AP",
    "box/ap50": "Box AP50",
    "box/ap": "Box AP",
    "pixel/iou": "Pixel IoU",
}
_PIXELS = {
    "pixel/precision": "Precision",
    "pixel/recall": "Recall",
    "pixel/f1": "F1",
    "pixel/iou": "IoU",
    "pixel/miou": "Mean IoU, with the background",
    "pixel/mpa": "Mean pixel accuracy, with the background",
}
_CONDITIONS = {"instance/precision": "Instance precision", "instance/recall": "Instance recall"}
_HEADLINES = {
    "instance/precision": "Instance precision",
    "instance/recall": "Instance recall",
    "mask/ap50": "Mask AP50",
    "mask/ap": "Mask AP",
    "box/ap50": "Box AP50",
    "box/ap": "Box AP",
}
_HARMFUL = ("on_main_stem", "on_keep_out")
_RESTS_ON = {"success": "split_branches", "junction_distance_px": "right"}


@dataclass(frozen=True)
class Cell:
    text: str
    alarming: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


def headline_cells(metrics: Metrics, own: Mapping[str, str]) -> dict[str, Cell]:
    """A job's `own` headlines (key: title), then the general ones."""
    titles = {**own, **_HEADLINES}
    return {titles[key]: _cell(metrics, key) for key in [key for key in titles if key in metrics][:6]}


def metric_table(
    title: str, metrics: Metrics, rows: Mapping[str, str], columns: Mapping[str, str]
) -> list[Table]:
    """One table, or none if no metric is there. `columns` maps a key's start to a title, `rows` its end."""
    keys = [(name, {column: start + end for start, column in columns.items()}) for end, name in rows.items()]
    return _table(title, metrics, keys)


def breakdown_tables(metrics: Metrics, own: Mapping[str, str]) -> list[Table]:
    """By class, by pixel and by condition. The last also has those of a job's `own` headlines that it can."""
    classes = [(name, f"class/{name}/") for name in names_between(metrics, "class/", "/instance/f1")]
    by_class = [
        (name, {column: prefix + key for key, column in _INSTANCES.items()})
        for name, prefix in [*classes, ("All classes", "")]
    ]
    titles = {**_CONDITIONS, **own}
    by_condition = [
        (tag, {column: key.replace("/", f"/condition/{tag}/", 1) for key, column in titles.items()})
        for tag in names_between(metrics, "instance/condition/", "/f1")
    ]
    by_pixel = [("All classes", {column: key for key, column in _PIXELS.items()})]
    return [
        *_table("Instances by class", metrics, by_class),
        *_table("Pixels", metrics, by_pixel),
        *_table("By condition", metrics, by_condition),
    ]


def names_between(metrics: Metrics, start: str, end: str) -> list[str]:
    """Found by both ends of the key, since a name may hold a slash."""
    return [key[len(start) : -len(end)] for key in metrics if key.startswith(start) and key.endswith(end)]


def _table(title: str, metrics: Metrics, keys: list[tuple[str, dict[str, str]]]) -> list[Table]:
    """One table from each row's name and its key in each column, or none if no metric is there."""
    columns = list(dict.fromkeys(column for _, row in keys for column, key in row.items() if key in metrics))
    rows = [
        (name, [_cell(metrics, row[column]) for column in columns])
        for name, row in keys
        if any(key in metrics for key in row.values())
    ]
    return [Table(title, columns, rows)] if columns else []


def _cell(metrics: Metrics, key: str) -> Cell:
    group, _, name = key.rpartition("/")
    # A share or a median of nothing is stored as 0, which would read as a result.
    if key not in metrics or metrics.get(f"{group}/{_RESTS_ON.get(name)}") == 0:
        return Cell("\N{EN DASH}")
    value = metrics[key]
    if isinstance(value, int):
        return Cell(f"{value:,.0f}", alarming=name in _HARMFUL and value > 0)
    if key.startswith("rate/"):  # impurity rates are a few percent, and their errors far less
        return Cell(f"{value:.2%}")
    return Cell(f"{value:.1f} px" if name.endswith("_px") else f"{value:.1%}")
