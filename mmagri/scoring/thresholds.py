"""The sweep by which a job chooses its score threshold."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from mmagri.results import Instance

Counts = TypeVar("Counts")

DEFAULT_THRESHOLD = 0.5
FINE_THRESHOLDS = tuple(step / 20 for step in range(1, 19))
NEAR_TIE = 0.005
"""A merit that is within this share of the best one counts as equally good."""


def sweep_thresholds(
    thresholds: Sequence[float],
    predictions: Sequence[Sequence[Instance]],
    counters: Iterable[Callable[[list[Instance]], Counts]],
    merit: Callable[[Sequence[Counts]], float],
) -> float:
    """Return the one of the rising `thresholds` with the greatest merit, or 0.5 if none has any.

    `counters` has a function for each photo, which counts what is right and wrong about the instances that a
    threshold keeps. `merit` turns all photos' counts into one number, 0 or more.
    """
    counts_by_threshold: list[list[Counts]] = [[] for _ in thresholds]
    for count, instances in zip(counters, predictions, strict=True):
        counts_by_length: dict[int, Counts] = {}  # most thresholds keep the same instances as the last
        for threshold, counts in zip(thresholds, counts_by_threshold, strict=True):
            kept = [instance for instance in instances if instance.score >= threshold]
            if len(kept) not in counts_by_length:
                counts_by_length[len(kept)] = count(kept)
            counts.append(counts_by_length[len(kept)])
    merits = [merit(counts) for counts in counts_by_threshold]
    return best_threshold(thresholds, merits) if any(merits) else DEFAULT_THRESHOLD


def best_threshold(thresholds: Sequence[float], merits: Sequence[float]) -> float:
    """Return the middle of the longest run of near-ties for the best merit: it is least likely luck."""
    tied = np.flatnonzero(np.array(merits) >= (1 - NEAR_TIE) * max(merits))
    runs = np.split(tied, np.flatnonzero(np.diff(tied) > 1) + 1)
    longest = max(runs, key=len)
    return thresholds[longest[len(longest) // 2]]
