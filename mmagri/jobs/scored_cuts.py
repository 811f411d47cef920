"""Which of a job's proposed cuts a robot gets: those that score well enough, in a familiar scene."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.jobs.base import Job, Predictions
from mmagri.jobs.placing import refuse
from mmagri.results import SCORE_FLOOR, Instance, Result, Target
from mmagri.scoring.calibration import UNCALIBRATED, calibrated, fit_calibration
from mmagri.scoring.cut_matches import CutMatches, choose_operating_point
from mmagri.settings import Settings, between

LOW_SCORE = "its score is under the threshold"
UNFAMILIAR = "the scene is unlike the training photos"

PLANT_THRESHOLD = 0.25
"""A plant model plans from nearly all that it sees, since its cuts' own scores tell the doubtful ones."""


class ScoreSettings(Settings):
    refuse_unfamiliar: bool = True
    """Whether a frame that is unlike the training photos gets no targets."""
    novelty_margin: Annotated[float, between(1, 10)] = 1.35
    """How far above the validation photos training sets the limit for that."""
    min_precision: Annotated[float, between(0, 1)] = 0.0
    """What training asks of the cuts that pass the threshold which it chooses."""


class ScoredCutJob(Job):
    """A job whose plan does not depend on the user's threshold, so that a higher one only removes cuts.

    It plans cuts from the instances that reach the card's own threshold, and keeps off fainter obstacles too.
    Here and in the cutting jobs, those instances are "sure", and the rest "faint".
    """

    settings: ScoreSettings
    sees_faint_instances = True

    def propose(self, instances: list[Instance], size_wh: tuple[int, int]) -> Result:
        """Return every target that the rule finds. A cut's `score` is still a raw one."""
        raise NotImplementedError

    def plan(self, instances: list[Instance], size_wh: tuple[int, int]) -> Result:
        return self.accept(self.propose(instances, size_wh))

    def accept(self, proposed: Result) -> Result:
        """Calibrate the scores of the proposed cuts, and refuse the targets that cannot be trusted."""
        result = replace(proposed, targets=[self._with_calibrated_score(one) for one in proposed.targets])
        limit = self.card.novelty_limit
        if limit and self.settings.refuse_unfamiliar and any(x.novelty > limit for x in result.instances):
            return refuse(result, lambda _: UNFAMILIAR)
        return refuse(result, self._reason_by_score)

    def is_sure(self, instance: Instance) -> bool:
        """Whether a cut may be planned from this instance."""
        return instance.score >= self.card.score_threshold

    def results(self, samples: Sequence[Sample], predictions: Predictions) -> Iterator[Result]:
        for sample, found in zip(samples, predictions, strict=True):
            yield self.plan(list(found), sample.size_wh).without_faint(self.card.score_threshold)

    def fit(self, samples: Sequence[Sample], predictions: Predictions) -> ModelCard:
        """Choose the instances to plan from, calibrate their cuts, and then choose the cuts to give."""
        lenient = replace(
            self.card,
            score_threshold=SCORE_FLOOR,
            cut_threshold=0.0,
            cut_calibration=UNCALIBRATED,
            novelty_limit=_novelty_limit(predictions, self.settings.novelty_margin),
        )
        card = Job.fit(type(self)(lenient), samples, predictions)
        matches = type(self)(card).matches_to_fit(samples, predictions)
        if not matches:  # a truss model, whose cuts come with a stem model that it has not met yet
            return card
        right, wrong = [], []
        for photo in matches:
            right += [cut.score or 0.0 for cut in photo.right]
            wrong += [cut.score or 0.0 for cut in photo.wrong]
        calibration = fit_calibration(right, wrong)
        threshold = choose_operating_point(matches, self.settings.min_precision, calibration)
        return replace(card, cut_calibration=calibration, cut_threshold=threshold)

    def matches_to_fit(self, samples: Sequence[Sample], predictions: Predictions) -> list[CutMatches]:
        return self.match_all(samples, predictions)

    def match_all(self, samples: Sequence[Sample], predictions: Predictions) -> list[CutMatches]:
        """Return the matches of each photo's cuts, or none at all if the job makes no cuts."""
        results = zip(samples, self.results(samples, predictions), strict=True)
        return [matches for sample, result in results if (matches := self.match_cuts(sample, result))]

    def _with_calibrated_score(self, target: Target) -> Target:
        if target.kind != "cut" or target.score is None:
            return target
        return replace(target, score=calibrated(target.score, self.card.cut_calibration))

    def _reason_by_score(self, target: Target) -> str | None:
        is_low = target.score is not None and target.score < self.card.cut_threshold
        return LOW_SCORE if target.kind == "cut" and is_low else None


def _novelty_limit(predictions: Predictions, margin: float) -> float | None:
    """A margin above nearly all the validation photos, and a wider one where they are few."""
    novelties = [found[0].novelty for found in predictions if found and found[0].novelty]
    if not novelties:
        return None
    return round(float(np.quantile(novelties, 0.9)) * (margin + 1 / len(novelties)), 4)
