"""Whether two results are the same to a robot."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmagri.geometry.boxes import box_iou
from mmagri.results import Instance, Predictions, Result

TARGET_TOLERANCE_PX = 2.0
MIN_IOU = 0.9
SCORE_TOLERANCE = 0.01


@dataclass(frozen=True)
class Agreement:
    problems: list[str]
    metrics: dict[str, float | None]
    """Of the pairs that match: `instances`, `smallest_iou`, `targets` and `largest_gap_px`."""


def disagreements(first: Result, second: Result, threshold: float) -> list[str]:
    """Empty when instances and targets match one-to-one. Only scores at `threshold` are excused."""
    return agreement(first, second, threshold).problems


def agreement(first: Result, second: Result, threshold: float) -> Agreement:
    overlaps = np.array([[_overlap(a, b) for b in second.instances] for a in first.instances])
    overlaps = overlaps.reshape(len(first.instances), len(second.instances))
    pairs = _match(overlaps >= MIN_IOU, overlaps)
    ious = [float(overlaps[pair]) for pair in pairs]
    found = []
    targets = []
    for side, result in enumerate((first, second)):
        lone = set(range(len(result.instances))) - {pair[side] for pair in pairs}
        excused = {index for index in lone if result.instances[index].score < threshold + SCORE_TOLERANCE}
        found += [
            f"only one has the {result.instances[index].label} at {result.instances[index].box}"
            for index in sorted(lone - excused)
        ]
        targets.append([target for target in result.targets if target.instance not in excused])

    gaps = np.array(
        [[math.dist(a.xy, b.xy) if a.kind == b.kind else 1e9 for b in targets[1]] for a in targets[0]]
    )
    gaps = gaps.reshape(len(targets[0]), len(targets[1]))
    pairs = _match(gaps <= TARGET_TOLERANCE_PX, 1 / (1 + gaps))
    for side, listed in enumerate(targets):
        matched = {pair[side] for pair in pairs}
        found += [f"only one has the {x.kind} at {x.xy}" for i, x in enumerate(listed) if i not in matched]
    gaps_px = [float(gaps[pair]) for pair in pairs]
    metrics: dict[str, float | None] = {
        "instances": len(ious),
        "smallest_iou": min(ious, default=None),
        "targets": len(gaps_px),
        "largest_gap_px": max(gaps_px, default=None),
    }
    return Agreement(found, metrics)


def drift(first: Predictions, second: Predictions) -> float:
    """Return how far two models' instances in the same photos differ: 0 if not at all, and 1 if wholly.

    An instance keeps the part of its score that its best match has too, times the overlap of the two.
    """
    kept = total = 0.0
    for pair in zip(first, second, strict=True):
        for ours, theirs in (pair, pair[::-1]):
            for one in ours:
                kept += max((min(one.score, x.score) * _overlap(one, x) for x in theirs), default=0)
                total += one.score
    return 1 - kept / total if total else 0.0


def _overlap(first: Instance, second: Instance) -> float:
    if first.label != second.label:
        return 0.0
    if first.mask and second.mask:
        return first.mask.iou(second.mask)
    return float(box_iou(first.box, second.box))


def _match(allowed: np.ndarray, closeness: np.ndarray) -> list[tuple[int, int]]:
    rows, columns = linear_sum_assignment(allowed * (len(allowed) + closeness), maximize=True)
    return [(row, column) for row, column in zip(rows, columns, strict=True) if allowed[row, column]]
