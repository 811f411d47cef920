"""What became of a photo's cuts, and the threshold at which the most are right."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmagri.results import Instance, Target
from mmagri.scoring.counts import precision_recall_f1, ratio

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
HARMFUL_CUT_WEIGHT = 10
NEAR_TIE = 0.005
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
class CutVerdicts:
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


Judge = Callable[[list[Instance]], CutVerdicts]
"""The verdicts on the cuts that follow from some of one photo's instances."""


def summarise_verdicts(verdicts: Sequence[CutVerdicts]) -> dict[str, float]:
    right = sum(len(image.right) for image in verdicts)
    points, actual = sum(image.points for image in verdicts), sum(image.actual for image in verdicts)
    return {
        "success": ratio(right, actual),
        "precision": ratio(right, points),
        "f1": precision_recall_f1(right, points, actual)["f1"],
        "on_keep_out": sum(len(image.on_keep_out) for image in verdicts),
        "right": right,
        "points": points,
        "actual": actual,
    }


def choose_judged_threshold(judges: Iterable[Judge], predictions: Sequence[Sequence[Instance]]) -> float:
    """The one of `THRESHOLDS` with the best cut F1, a harmful cut counting as ten false ones.

    Of a run of near-ties it is the middle, which is the least likely to be luck. 0.5 if no cut is right.
    """
    right, weighted_total = np.zeros((2, len(THRESHOLDS)))
    for judge, instances in zip(judges, predictions, strict=True):
        by_count: dict[int, CutVerdicts] = {}
        for index, threshold in enumerate(THRESHOLDS):
            kept = [instance for instance in instances if instance.score >= threshold]
            if len(kept) not in by_count:
                by_count[len(kept)] = judge(kept)
            verdicts = by_count[len(kept)]
            right[index] += len(verdicts.right)
            weighted_total[index] += (
                verdicts.points + verdicts.actual + (HARMFUL_CUT_WEIGHT - 1) * verdicts.harmful
            )
    if not right.any():
        return 0.5
    merit = 2 * right / weighted_total
    tied = np.flatnonzero((merit >= merit.max() - NEAR_TIE) & (right > 0))
    plateau = max(np.split(tied, np.flatnonzero(np.diff(tied) > 1) + 1), key=len)
    return THRESHOLDS[plateau[len(plateau) // 2]]
