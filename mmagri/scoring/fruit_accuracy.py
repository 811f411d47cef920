"""The fruit paper's two metrics: accuracy of detection, and IoU of each photo's fruit taken together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.jobs.fruit import Fruit
from mmagri.results import Instance, Predictions
from mmagri.scoring.areas import LabelledArea, united
from mmagri.scoring.counts import overall_and_by_condition, ratio
from mmagri.scoring.glossary import titles_of
from mmagri.scoring.instances import PAPER_THRESHOLD
from mmagri.scoring.matching import Matches, match_instances
from mmagri.scoring.outcomes import Outcomes
from mmagri.scoring.scorer import Scorer, register_scorer


@register_scorer(Fruit)
class FruitScorer(Scorer):
    headlines = {f"fruit/{name}": title for name, title in titles_of("fruit").items()}

    def metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        return score_fruit_accuracy(samples, predictions, self.card)


def score_fruit_accuracy(
    samples: Sequence[Sample], predictions: Sequence[Sequence[Instance]], card: ModelCard
) -> dict[str, float]:
    """Under `fruit/`, at the card's threshold. For a box model, filled boxes stand in for all masks.

    `accuracy` is found / (found + missed + false). `iou` is the mean over the photos, but for those with
    neither a label nor a prediction.
    """
    masks, photos = card.has_masks, []
    for sample, instances in zip(samples, predictions, strict=True):
        truth = LabelledArea(sample if masks else _boxes_only(sample), card.classes)
        predicted = united(truth.scored([x for x in instances if x.score >= card.score_threshold]))
        iou = predicted.iou(truth.mask) if predicted.area or truth.mask.area else None
        photos.append((match_instances(sample, instances, masks), iou))
    return overall_and_by_condition("fruit", samples, photos, partial(_summarise, card.score_threshold))


def _boxes_only(sample: Sample) -> Sample:
    return replace(sample, labels=tuple(replace(label, rle=None) for label in sample.labels))


def _summarise(threshold: float, photos: Sequence[tuple[Matches, float | None]]) -> dict[str, float]:
    outcomes = Outcomes.of_objects([matches for matches, _ in photos])
    counts, at_half = outcomes.at(threshold), outcomes.at(PAPER_THRESHOLD)
    ious = [iou for _, iou in photos if iou is not None]
    return {
        "accuracy": ratio(counts.right, counts.actual + counts.wrong),
        f"accuracy_at_{PAPER_THRESHOLD}": ratio(at_half.right, at_half.actual + at_half.wrong),
        "iou": ratio(sum(ious), len(ious)),
        "found": counts.right,
        "missed": counts.actual - counts.right,
        "false": counts.wrong,
    }
