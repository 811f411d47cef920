"""Intervals from resampling whole photos, which allows for the mistakes of one photo going together."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from mmagri.scoring.outcomes import OutcomeCounts

RESAMPLES = 2000
LEAST_PHOTOS = 20
"""With fewer, a bootstrap's interval is too narrow to rely on."""


@dataclass(frozen=True)
class Estimate:
    """A value with the ends of its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        """The first of `values` is that of the photos as they are, and the others are of the resamples."""
        low, high = np.percentile(values[1:], [2.5, 97.5])
        return cls(float(values[0]), float(low), float(high))


class Resamples:
    """The totals of some photos' counts, first as they are, and then in each resample.

    The draws depend only on the number of photos, so two models' resamples of the same photos are paired.
    """

    def __init__(self, photos: Sequence[OutcomeCounts]) -> None:
        count = len(photos)
        times_drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
        weights = np.vstack([np.ones(count), times_drawn])
        right, wrong, self.harmful, actual = (weights @ np.array([astuple(one) for one in photos])).T
        made = right + wrong + self.harmful
        self.precision = right / np.maximum(made, 1)
        self.recall = right / np.maximum(actual, 1)
        self.f1 = 2 * right / np.maximum(made + actual, 1)
