"""Metrics for jobs that act on an area rather than at a point: what is scored, and the impurity rate."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from mmagri.data.samples import Sample
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.scoring.counts import overall_and_by_condition, ratio
from mmagri.scoring.matching import instance_region, label_region

Regions = list[tuple[str, Mask]]
"""(class, mask) pairs. A box is filled where there is no mask."""

RATE_ROWS = {
    "error": "Mean error, in points of area",
    "relative_error": "The same, as a share of the labelled rate",
    "bias": "Mean of predicted less labelled",
    "worst_error": "Largest error",
    "predicted": "Mean predicted rate",
    "labelled": "Mean labelled rate",
}


class LabelledArea:
    """One photo's labels of the classes in `names`."""

    def __init__(self, sample: Sample, names: Collection[str]) -> None:
        self.names = names
        self.regions: Regions = [
            (x.name, label_region(x)) for x in sample.labels if x.name in names and not x.ignore
        ]
        self.mask = united(self.regions)
        ignored = [label_region(x) for x in sample.labels if x.ignore and x.name in ("", *names)]
        self._excused = _without(Mask.union(ignored), self.mask)
        self.scored_pixels = math.prod(sample.size_wh) - self._excused.area

    def scored(self, instances: Sequence[Instance]) -> Regions:
        """The instances of those classes, without the pixels that only an ignore label covers."""
        return [
            (x.label, _without(instance_region(x), self._excused)) for x in instances if x.label in self.names
        ]


def united(regions: Regions) -> Mask:
    return Mask.union([mask for _, mask in regions])


def score_rates(
    samples: Sequence[Sample], kept: Sequence[Sequence[Instance]], names: Collection[str]
) -> dict[str, float]:
    """The metrics of `RATE_ROWS`, under `rate/`. Each photo counts alike."""
    rates = []
    for sample, instances in zip(samples, kept, strict=True):
        truth = LabelledArea(sample, names)
        areas = united(truth.scored(instances)).area, truth.mask.area
        rates.append([ratio(area, truth.scored_pixels) for area in areas])
    return overall_and_by_condition("rate", samples, rates, _summarise_rates)


def _summarise_rates(rates: Sequence[Sequence[float]]) -> dict[str, float]:
    predicted, labelled = np.reshape(rates, (-1, 2)).T
    errors = np.abs(predicted - labelled)
    return {
        "error": ratio(errors.sum(), len(rates)),
        "relative_error": ratio(errors.sum(), labelled.sum()),
        "bias": ratio((predicted - labelled).sum(), len(rates)),
        "worst_error": float(errors.max(initial=0)),
        "predicted": ratio(predicted.sum(), len(rates)),
        "labelled": ratio(labelled.sum(), len(rates)),
    }


def _without(mask: Mask, other: Mask) -> Mask:
    return Mask.crop(mask.pixels & ~other.window(mask.box_xyxy), mask.x, mask.y) if other.area else mask
