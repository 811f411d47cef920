"""The report's line charts, as coordinates that its template turns into SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmagri.scoring.matching import Matches
from mmagri.scoring.outcomes import Outcomes

Points = Sequence[tuple[float, float]]

_MOST_POINTS = 150
_VALIDATION_CURVES = {
    "cut/f1": "Cut F1",
    "spray/score": "Spray score",
    "pixel/f1": "Pixel F1",
    "mask/ap50": "Mask AP50",
    "box/ap50": "Box AP50",
}


@dataclass(frozen=True)
class Chart:
    """Positions are fractions of the plot's width and height, from its lower left corner."""

    title: str
    x_label: str
    lines: Mapping[str, Points]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    chosen_x: float | None = None
    harmful_x: list[float] = field(default_factory=list)


def training_charts(history: Sequence[Mapping[str, float]]) -> list[Chart]:
    def series(key: str) -> Points:
        return [(row["minutes"], row[key]) for row in history if math.isfinite(row.get(key, math.nan))]

    validation = {name: series(key) for key, name in _VALIDATION_CURVES.items()}
    return [
        *_chart("Training loss", "minutes", {"Loss": series("loss")}),
        *_chart("Validation", "minutes", validation, y_top=1),
        *_chart("Learning rate", "minutes", {"Learning rate": series("lr")}),
    ]


def precision_recall_charts(matches: Sequence[Matches]) -> list[Chart]:
    _, precision, recall = Outcomes.of_objects(matches).curve()
    line = list(zip(recall.tolist(), precision.tolist(), strict=True))
    return _chart("Object precision by recall", "recall", {"Precision": line}, x_top=1, y_top=1)


def threshold_chart(outcomes: Outcomes, names: tuple[str, str], threshold: float, floor: float) -> Chart:
    """Return success and precision, under their `names`, against thresholds from `floor` up to 1."""
    success, precision = [], []
    for x in sorted({threshold, *np.linspace(floor, 1, 96).tolist()}):
        counts = outcomes.at(x)
        if counts.actual:
            success.append((x, counts.right / counts.actual))
        if counts.made:
            precision.append((x, counts.right / counts.made))
    lines = dict(zip(names, (success, precision), strict=True))
    y_ticks = [(share, f"{share:.0%}") for share, _ in _ticks(1)]
    title = f"{names[0]} and {names[1].lower()}"
    return Chart(title, "score threshold", lines, _ticks(1), y_ticks, threshold, outcomes.harmful_scores())


def _chart(
    title: str, x_label: str, lines: Mapping[str, Points], x_top: float = 0, y_top: float = 0
) -> list[Chart]:
    """One chart, or none if there are no points. An axis without a top ends at its largest value."""
    thinned = {
        name: np.array([part.mean(axis=0) for part in np.array_split(line, min(len(line), _MOST_POINTS))])
        for name, line in lines.items()
        if line
    }
    if not thinned:
        return []
    largest_x, largest_y = np.concatenate(list(thinned.values())).max(axis=0)
    tops = x_top or largest_x or 1, y_top or largest_y or 1
    scaled = {name: (line / tops).tolist() for name, line in thinned.items()}
    return [Chart(title, x_label, scaled, _ticks(tops[0]), _ticks(tops[1]))]


def _ticks(top: float) -> list[tuple[float, str]]:
    """At most six round values from 0 to `top`."""
    decade = 10 ** math.floor(math.log10(abs(top) / 5))
    step = next(decade * factor for factor in (1, 2, 5, 10) if abs(top) / (decade * factor) < 6)
    return [(index * step / top, f"{index * step:g}") for index in range(int(top / step + 1e-9) + 1)]
