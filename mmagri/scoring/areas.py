"""Metrics for jobs that act on an area rather than at a point: what is scored, and the impurity rate."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mmagri.data.samples import Sample
from mmagri.jobs.impurity import Impurity
from mmagri.masks import Mask
from mmagri.results import Instance, Predictions
from mmagri.scoring.counts import overall_and_by_condition, ratio
from mmagri.scoring.glossary import titles_of
from mmagri.scoring.matching import label_region
from mmagri.scoring.scorer import Scorer, register_scorer
from mmagri.scoring.tables import Table, metric_table

Regions = list[tuple[str, Mask]]
"""(class, mask) pairs. A box is filled where there is no mask."""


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
        return [(x.label, _without(x.region, self._excused)) for x in instances if x.label in self.names]


def united(regions: Regions) -> Mask:
    return Mask.union([mask for _, mask in regions])


@register_scorer(Impurity)
class ImpurityScorer(Scorer):
    headlines = {
        "pixel/f1": "Pixel F1",
        "pixel/precision": "Pixel precision",
        "pixel/recall": "Pixel recall",
        "rate/error": "Mean error of the rate",
    }

    def main_metric(self) -> str:
        return "pixel/f1"

    def metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        return score_rates(samples, self.above_threshold(predictions), self.job.classes_with_role("impurity"))

    def tables(self, metrics: Mapping[str, float]) -> list[Table]:
        return metric_table(
            "Impurity rate, as a share of the image", metrics, titles_of("rate"), {"rate/": "All photos"}
        )


def score_rates(
    samples: Sequence[Sample], kept: Sequence[Sequence[Instance]], names: Collection[str]
) -> dict[str, float]:
    """Compute the impurity rate's metrics, under `rate/`. Each photo counts alike."""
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
