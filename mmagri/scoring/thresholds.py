"""The sweep by which a job chooses its score threshold."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from mmagri.results import Instance

PhotoCounts = TypeVar("PhotoCounts")

DEFAULT_THRESHOLD = 0.5
COARSE_THRESHOLDS = tuple(step / 10 for step in range(1, 10))
FINE_THRESHOLDS = tuple(step / 20 for step in range(1, 19))
NEAR_TIE = 0.005
"""An objective that is within this share of the best one counts as equally good."""


def sweep_thresholds(
    thresholds: Sequence[float],
    predictions: Sequence[Sequence[Instance]],
    counters: Iterable[Callable[[list[Instance]], PhotoCounts]],
    objective: Callable[[Sequence[PhotoCounts]], float],
) -> float:
    """Return the one of the rising `thresholds` with the greatest objective, or 0.5 if none has any.

    `counters` has a function for each photo, which counts what is right and wrong about the instances that a
    threshold keeps. `objective` turns all photos' counts into one number, 0 or more.
    """
    counts_by_threshold: list[list[PhotoCounts]] = [[] for _ in thresholds]
    for count, instances in zip(counters, predictions, strict=True):
        counts_by_length: dict[int, PhotoCounts] = {}  # most thresholds keep the same instances as the last
        for threshold, counts in zip(thresholds, counts_by_threshold, strict=True):
            kept = [instance for instance in instances if instance.score >= threshold]
            if len(kept) not in counts_by_length:
                counts_by_length[len(kept)] = count(kept)
            counts.append(counts_by_length[len(kept)])
    objectives = [objective(counts) for counts in counts_by_threshold]
    return best_threshold(thresholds, objectives) if any(objectives) else DEFAULT_THRESHOLD


def best_threshold(thresholds: Sequence[float], objectives: Sequence[float]) -> float:
    """Return the middle of the longest run of near-ties for the best objective: it is least likely luck."""
    tied = np.flatnonzero(np.array(objectives) >= (1 - NEAR_TIE) * max(objectives))
    runs = np.split(tied, np.flatnonzero(np.diff(tied) > 1) + 1)
    longest = max(runs, key=len)
    return thresholds[longest[len(longest) // 2]]
