"""Which figures the report shows, under which names."""

from collections.abc import Mapping
from dataclasses import dataclass

Metrics = Mapping[str, float]

_CUTS = {
    "success": "Success",
    "precision": "Point precision",
    "f1": "F1",
    "junction_distance_px": "Median distance from the junction",
    "on_main_stem": "Cuts on a main stem",
    "on_keep_out": "Cuts on a keep-out class",
    "points": "Points given",
    "actual": "Actual points",
}
_MERGES = {
    "success": "Success",
    "lateral/success": "Success on laterals",
    "main_stem/success": "Success on main stems",
    "split_branches": "Branches found in pieces",
    "merged": "Merged into one",
    "wrong_joins": "Different branches joined",
}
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
_CONDITIONS = {
    "instance/precision": "Instance precision",
    "instance/recall": "Instance recall",
    "cut/actual": "Actual points",
    "cut/success": "Cut success",
    "cut/precision": "Point precision",
    "cut/on_main_stem": "Cuts on a main stem",
    "paper_rule/success": "Cut success, published rule",
}
_HEADLINES = {
    "cut/success": "Cut-point success",
    "cut/precision": "Point precision",
    "cut/on_main_stem": "Cuts on a main stem",
    "instance/precision": "Instance precision",
    "instance/recall": "Instance recall",
    "mask/ap50": "Mask AP50",
    "box/ap50": "Box AP50",
}
_HARMFUL = ("on_main_stem", "on_keep_out")
_COUNTS = (*_HARMFUL, "points", "actual", "labels", "split_branches", "merged", "wrong_joins")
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


def headlines(metrics: Metrics) -> dict[str, Cell]:
    shown = [key for key in _HEADLINES if key in metrics][:6]
    return {_HEADLINES[key]: _cell(metrics, key) for key in shown}


def rule_tables(metrics: Metrics) -> list[Table]:
    tables = []
    for title, names, own, published in (
        ("Cut points", _CUTS, "cut", "paper_rule"),
        ("Merging the pieces of a branch", _MERGES, "merge", "paper_merge"),
    ):
        columns = {"This model's rule": f"{own}/", "Published rule": f"{published}/"}
        keys = [
            (name, {column: prefix + key for column, prefix in columns.items()})
            for key, name in names.items()
        ]
        tables += _table(title, metrics, keys)
    return tables


def breakdown_tables(metrics: Metrics) -> list[Table]:
    classes = [(name, f"class/{name}/") for name in _names_between(metrics, "class/", "/instance/f1")]
    by_class = [
        (name, {column: prefix + key for key, column in _INSTANCES.items()})
        for name, prefix in [*classes, ("All classes", "")]
    ]
    tags = [
        tag for group in ("instance", "cut") for tag in _names_between(metrics, f"{group}/condition/", "/f1")
    ]
    by_condition = [
        (tag, {column: key.replace("/", f"/condition/{tag}/") for key, column in _CONDITIONS.items()})
        for tag in dict.fromkeys(tags)
    ]
    return _table("Instances by class", metrics, by_class) + _table("By condition", metrics, by_condition)


def _names_between(metrics: Metrics, start: str, end: str) -> list[str]:
    """Found by both ends of the key, since a name may hold a slash."""
    return [key[len(start) : -len(end)] for key in metrics if key.startswith(start) and key.endswith(end)]


def _table(title: str, metrics: Metrics, keys: list[tuple[str, dict[str, str]]]) -> list[Table]:
    """One table from each row's name and its key in each column, or none if no figure is there."""
    columns = list(dict.fromkeys(column for _, row in keys for column, key in row.items() if key in metrics))
    rows = [(name, [_cell(metrics, row[column]) for column in columns]) for name, row in keys]
    return [Table(title, columns, rows)] if columns else []


def _cell(metrics: Metrics, key: str) -> Cell:
    group, _, figure = key.rpartition("/")
    # A share or a median of nothing is stored as 0, which would read as a result.
    if key not in metrics or metrics.get(f"{group}/{_RESTS_ON.get(figure)}") == 0:
        return Cell("\N{EN DASH}")
    value = metrics[key]
    if figure in _COUNTS:
        return Cell(f"{value:,.0f}", alarming=figure in _HARMFUL and value > 0)
    return Cell(f"{value:.1f} px" if figure.endswith("_px") else f"{value:.1%}")
