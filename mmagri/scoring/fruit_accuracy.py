"""The fruit paper's two metrics: accuracy of detection, and IoU of each photo's fruit taken together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.results import Instance
from mmagri.scoring.areas import LabelledArea, united
from mmagri.scoring.counts import overall_and_by_condition, ratio
from mmagri.scoring.instances import PAPER_THRESHOLD
from mmagri.scoring.matching import Matches, match_instances

ACCURACY_HEADLINES = {"fruit/accuracy": "Fruit accuracy", "fruit/iou": "Fruit IoU"}


def score_fruit_accuracy(
    samples: Sequence[Sample], predictions: Sequence[Sequence[Instance]], card: ModelCard
) -> dict[str, float]:
    """Under `fruit/`, at the card's threshold. For a box model, filled boxes stand in for all masks.

    `accuracy` is found / (found + missed + false). `iou` is the mean over the photos, but for those with
    neither a label nor a prediction.
    """
    masks, photos = card.output != "boxes", []
    for sample, instances in zip(samples, predictions, strict=True):
        matches = match_instances(sample, instances, masks)
        truth = LabelledArea(sample if masks else _boxes_only(sample), card.classes)
        predicted = united(truth.scored([x for x in instances if x.score >= card.score_threshold]))
        iou = predicted.iou(truth.mask) if predicted.area or truth.mask.area else np.nan
        photos.append((*_count(matches, card.score_threshold), *_count(matches, PAPER_THRESHOLD), iou))
    return overall_and_by_condition("fruit", samples, photos, _summarise)


def _boxes_only(sample: Sample) -> Sample:
    return replace(sample, labels=tuple(replace(label, rle=None) for label in sample.labels))


def _count(matches: Matches, threshold: float) -> tuple[int, int, int]:
    """Found, missed and false."""
    partners = [p for x, p in zip(matches.instances, matches.partners, strict=True) if x.score >= threshold]
    false = partners.count(None)
    found = len(partners) - false
    return found, len(matches.labels) - found, false


def _summarise(photos: Sequence[tuple[float, ...]]) -> dict[str, float]:
    table = np.reshape(photos, (-1, 7))
    chosen, at_paper = table[:, :6].sum(axis=0).astype(int).reshape(2, 3).tolist()
    ious = table[np.isfinite(table[:, 6]), 6]
    return {
        "accuracy": ratio(chosen[0], sum(chosen)),
        f"accuracy_at_{PAPER_THRESHOLD}": ratio(at_paper[0], sum(at_paper)),
        "iou": ratio(ious.sum(), len(ious)),
        **dict(zip(("found", "missed", "false"), chosen, strict=True)),
    }
