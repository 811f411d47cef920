"""What training and the report need of a job: its thresholds, its metrics and their tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, TypeVar

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.jobs import Job, build_job
from mmagri.jobs.pipeline import screen
from mmagri.results import Instance, Predictions, Result
from mmagri.scoring.calibration import fit_calibration
from mmagri.scoring.instances import (
    choose_instance_threshold,
    choose_pixel_threshold,
    count_pixels,
    score_instances,
)
from mmagri.scoring.matching import match_instances
from mmagri.scoring.outcomes import OutcomeCounts, Outcomes
from mmagri.scoring.tables import Table


class Scorer:
    """Scores one job. By itself it scores the instances alone, which suits any job.

    Every method takes the labelled photos, and for each photo its instances down to the score floor.
    """

    headlines: ClassVar[Mapping[str, str]] = {}
    """The metrics to show first, with their titles."""

    def __init__(self, job: Job) -> None:
        self.job, self.card = job, job.card

    def main_metric(self) -> str:
        """Name the metric that chooses `best.pth`."""
        return {"boxes": "box/ap", "semantic": "pixel/iou"}.get(self.card.output, "mask/ap")

    @property
    def unit(self) -> str:
        """What `count_photo` counts: cuts, objects, or for a job that acts on areas, pixels."""
        return "pixels" if self.main_metric().startswith(("pixel/", "spray/")) else "objects"

    @property
    def threshold(self) -> float:
        """The least score of a target, which `--score-threshold` replaces."""
        return self.card.score_threshold

    def count_photo(self, sample: Sample, found: Sequence[Instance]) -> OutcomeCounts:
        """Count what is right, wrong and harmful in one photo, at the threshold."""
        card = self.card
        if self.unit == "pixels":
            return count_pixels(sample, self.above_threshold([found])[0], card.classes, card.has_masks)
        return Outcomes.of_objects([match_instances(sample, found, card.has_masks)]).at(self.threshold)

    def choose_threshold(self, samples: Sequence[Sample], predictions: Predictions) -> float:
        """Return the score threshold for instances."""
        if self.main_metric().startswith("pixel/"):
            return choose_pixel_threshold(samples, predictions, self.card.classes, self.card.has_masks)
        return choose_instance_threshold(samples, predictions, self.card.has_masks)

    def fit(self, samples: Sequence[Sample], predictions: Predictions) -> ModelCard:
        """Return the card with the thresholds and calibrations that suit these validation photos."""
        photos = zip(samples, predictions, strict=True)
        matches = [match_instances(sample, found, self.card.has_masks) for sample, found in photos]
        calibration = fit_calibration(*Outcomes.of_objects(matches).right_and_wrong_scores())
        threshold = self.choose_threshold(samples, predictions)
        return replace(self.card, score_threshold=threshold, instance_calibration=calibration)

    def metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        """Compute the job's own metrics, at the card's thresholds. A count is an int."""
        return {}

    def instance_metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        return score_instances(
            samples, predictions, self.card.classes, self.card.score_threshold, self.card.has_masks
        )

    def evaluate(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        """Compute all metrics: those of the instances, and the job's own."""
        return self.instance_metrics(samples, predictions) | self.metrics(samples, predictions)

    def tables(self, metrics: Mapping[str, float]) -> list[Table]:
        """Lay out the job's own metrics for the report."""
        return []

    def results(self, samples: Sequence[Sample], predictions: Predictions) -> Iterator[Result]:
        """Yield each photo's targets as a robot would get them, before the filters that need depth."""
        job = self.job
        seen = predictions if job.sees_faint_instances else self.above_threshold(predictions)
        for sample, instances in zip(samples, seen, strict=True):
            trusted = screen(job, job.plan(list(instances), sample.size_wh))
            yield trusted.without_faint(self.card.score_threshold)

    def above_threshold(self, predictions: Predictions) -> list[list[Instance]]:
        threshold = self.card.score_threshold
        return [[instance for instance in found if instance.score >= threshold] for found in predictions]


ScorerClass = TypeVar("ScorerClass", bound=type[Scorer])

_SCORERS: dict[type, type[Scorer]] = {Job: Scorer}


def register_scorer(job: type[Job]) -> Callable[[ScorerClass], ScorerClass]:
    """Decorate a subclass of `Scorer` to make it the scorer of a job's class, and of its subclasses."""

    def register(scorer: ScorerClass) -> ScorerClass:
        _SCORERS[job] = scorer
        return scorer

    return register


def build_scorer(card: ModelCard) -> Scorer:
    """Build the scorer of the job that a card names."""
    job = build_job(card)
    nearest = next(parent for parent in type(job).__mro__ if parent in _SCORERS)
    return _SCORERS[nearest](job)
