"""What became of a photo's cuts, and the threshold at which the most are right."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from mmagri.results import Instance, Target
from mmagri.scoring.counts import precision_recall_f1, ratio
from mmagri.scoring.thresholds import sweep_thresholds

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
HARMFUL_CUT_WEIGHT = 10
CUT_ROWS = {
    "success": "Success",
    "precision": "Point precision",
    "f1": "F1",
    "junction_distance_px": "Median distance from the junction",
    "on_main_stem": "Cuts on a main stem",
    "on_keep_out": "Cuts on what must be spared",
    "points": "Points given",
    "actual": "Actual points",
}


@dataclass(frozen=True)
class CutMatches:
    """One image's cuts. Each is in one list of targets, or in none if an ignore label excuses it."""

    right: list[Target] = field(default_factory=list)
    false: list[Target] = field(default_factory=list)
    """Wrong but harmless to the plant, as is a second point for one place."""
    on_main_stem: list[Target] = field(default_factory=list)
    on_keep_out: list[Target] = field(default_factory=list)
    missed: list[tuple[float, float]] = field(default_factory=list)
    """The places that got no right point."""
    distances: list[float] = field(default_factory=list)
    """From each right point to its place, in pixels."""

    @property
    def harmful(self) -> int:
        return len(self.on_main_stem) + len(self.on_keep_out)

    @property
    def points(self) -> int:
        return len(self.right) + len(self.false) + self.harmful

    @property
    def actual(self) -> int:
        return len(self.right) + len(self.missed)


CutMatcher = Callable[[list[Instance]], CutMatches]
"""Matches to the labels the cuts that follow from some of one photo's instances."""


def summarise_matches(matches: Sequence[CutMatches]) -> dict[str, float]:
    right = sum(len(image.right) for image in matches)
    points, actual = sum(image.points for image in matches), sum(image.actual for image in matches)
    return {
        "success": ratio(right, actual),
        "precision": ratio(right, points),
        "f1": precision_recall_f1(right, points, actual)["f1"],
        "on_keep_out": sum(len(image.on_keep_out) for image in matches),
        "right": right,
        "points": points,
        "actual": actual,
    }


def choose_matched_threshold(
    matchers: Iterable[CutMatcher], predictions: Sequence[Sequence[Instance]]
) -> float:
    """Return the one of `THRESHOLDS` with the best cut F1, a harmful cut counting as ten false ones."""
    return sweep_thresholds(THRESHOLDS, predictions, matchers, _weighted_f1)


def _weighted_f1(matches: Sequence[CutMatches]) -> float:
    right = sum(len(image.right) for image in matches)
    harmful = sum(image.harmful for image in matches)
    total = sum(image.points + image.actual for image in matches)
    return ratio(2 * right, total + (HARMFUL_CUT_WEIGHT - 1) * harmful)
