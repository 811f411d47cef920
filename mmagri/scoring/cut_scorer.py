"""What the scorers of pruning and picking share: matching cuts to labels, and the thresholds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from typing_extensions import Self

from mmagri.card import UNCALIBRATED, JobCard, ModelCard
from mmagri.data.capture import Capture
from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.jobs import job_class
from mmagri.jobs.cutting import CuttingJob
from mmagri.jobs.pipeline import screen
from mmagri.results import SCORE_FLOOR, Instance, Predictions, Result
from mmagri.scoring.counts import overall_and_by_condition, ratio
from mmagri.scoring.cut_matches import CutMatches, summarise_matches
from mmagri.scoring.operating_point import fit_operating_point
from mmagri.scoring.outcomes import OutcomeCounts, Outcomes
from mmagri.scoring.scorer import Scorer, build_scorer
from mmagri.scoring.thresholds import COARSE_THRESHOLDS, sweep_thresholds

PLANT_THRESHOLD = 0.25
"""A plant model lists nearly all that it sees, since its cuts' own scores tell the doubtful ones."""
HARMFUL_CUT_WEIGHT = 10
"""In choosing the instances to plan from, a harmful cut counts as this many false ones."""

OTHER_RULE_NOTE = (
    "The robot gets only the cuts of the first column. The second is for comparison: it shows the cuts that "
    "a paper's rule would make on this model's masks."
)

CutMatcher = Callable[[Result], CutMatches]


class CutScorer(Scorer):
    """Scores a job that cuts. A subclass says how a photo's cuts are matched to its labels."""

    job: CuttingJob
    headlines = {
        "cut/success": "Cut success",
        "cut/precision": "Cut precision",
        "cut/harmful": "Harmful cuts",
        "cut/ap": "AP of the ranked cuts",
    }

    def matcher_for(self, sample: Sample) -> CutMatcher:
        """Read a photo's labels once, and return the function that matches any result to them."""
        raise NotImplementedError

    def match_all(self, samples: Sequence[Sample], predictions: Predictions) -> list[CutMatches]:
        results = zip(samples, self.results(samples, predictions), strict=True)
        return [self.matcher_for(sample)(result) for sample, result in results]

    def with_card(self, **changes: Any) -> Self:
        """Return this scorer for the same job, with some fields of the card changed."""
        return type(self)(type(self.job)(replace(self.card, **changes)))

    def main_metric(self) -> str:
        return "cut/ap" if self.job.uses_marked_cuts else "cut/f1"

    @property
    def unit(self) -> str:
        return "cuts"

    @property
    def threshold(self) -> float:
        return self.card.cut_threshold

    def count_photo(self, sample: Sample, found: Sequence[Instance]) -> OutcomeCounts:
        return Outcomes.of_cuts(self.match_all([sample], [found])).at(0)

    def metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        return self.cut_metrics(samples, predictions)

    def cut_metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        """Compute the metrics under `cut/`: those at the threshold, and those of all cuts ranked by score."""
        matches = self.match_all(samples, predictions)
        ranked = Outcomes.of_cuts(self.with_card(cut_threshold=0.0).match_all(samples, predictions))
        return overall_and_by_condition("cut", samples, matches, self.summarise) | {
            "cut/ap": ranked.average_precision(),
            "cut/success_at_90": ranked.success_at(0.9),
            "cut/refused_photos": sum(bool(self.job.reason_against_frame(found)) for found in predictions),
        }

    def summarise(self, matches: Sequence[CutMatches]) -> dict[str, float]:
        return summarise_matches(matches)

    def choose_threshold(self, samples: Sequence[Sample], predictions: Predictions) -> float:
        """Return the threshold for instances from which the cuts have the best F1, with harm weighed in."""
        if self.job.uses_marked_cuts:
            return PLANT_THRESHOLD

        def counter_of(sample: Sample) -> Callable[[list[Instance]], CutMatches]:
            match = self.matcher_for(sample)
            return lambda kept: match(screen(self.job, self.job.plan(kept, sample.size_wh)))

        return sweep_thresholds(COARSE_THRESHOLDS, predictions, map(counter_of, samples), _f1_with_harm)

    def fit(self, samples: Sequence[Sample], predictions: Predictions) -> ModelCard:
        """Choose the instances to plan from, calibrate their cuts, and then choose the cuts to give."""
        settings = self.job.settings
        lenient = self.with_card(
            score_threshold=SCORE_FLOOR,
            cut_threshold=0.0,
            cut_calibration=UNCALIBRATED,
            novelty_limit=_novelty_limit(predictions, settings.novelty_margin),
        )
        card = Scorer.fit(lenient, samples, predictions)
        matches = lenient.with_card(score_threshold=card.score_threshold).matches_to_fit(samples, predictions)
        can_see_harm = any(photo.labelled_parts for photo in matches)
        max_harm = settings.max_harm if can_see_harm else 1.0
        least_score = PLANT_THRESHOLD if self.job.uses_marked_cuts else SCORE_FLOOR
        calibration, threshold = fit_operating_point(
            Outcomes.of_cuts(matches), settings.min_precision, max_harm, least_score
        )
        return replace(card, cut_calibration=calibration, cut_threshold=threshold)

    def matches_to_fit(self, samples: Sequence[Sample], predictions: Predictions) -> list[CutMatches]:
        return self.match_all(samples, predictions)


def fit_other_jobs(
    card: ModelCard, jobs: Sequence[Mapping[str, Any]], samples: Sequence[Sample], predictions: Predictions
) -> ModelCard:
    """Calibrate the model for those of a config's `other_jobs` that its classes can do."""
    # What is asked of one job's cuts is asked of the other's, unless its entry says otherwise.
    asked = {key: value for key, value in card.job_settings.items() if key in ("min_precision", "max_harm")}
    fitted = []
    for entry in jobs:
        settings = asked | dict(entry)
        name = settings.pop("name")
        try:
            job_class(name).complete_roles(dict(card.roles))
        except InputError:
            continue
        scorer = build_scorer(replace(card, job=name, job_settings=settings))
        inspected = [
            scorer.job.inspect(list(found), Capture(sample.read()))
            for sample, found in zip(samples, predictions, strict=True)
        ]
        fitted.append(JobCard.of(scorer.fit(samples, inspected)))
    return replace(card, other_jobs=tuple(fitted))


def _f1_with_harm(matches: Sequence[CutMatches]) -> float:
    counts = Outcomes.of_cuts(matches).at(0)
    return ratio(2 * counts.right, counts.made + counts.actual + (HARMFUL_CUT_WEIGHT - 1) * counts.harmful)


def _novelty_limit(predictions: Predictions, margin: float) -> float | None:
    """Return a limit above nearly all the validation photos, and further above where they are few."""
    novelties = [found[0].novelty for found in predictions if found and found[0].novelty]
    if not novelties:
        return None
    return round(float(np.quantile(novelties, 0.9)) * (margin + 1 / len(novelties)), 4)
