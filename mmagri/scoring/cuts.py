"""Cut points against labels: the criterion of Liang, Zhang and Wang (2022), and what it leaves out."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from mmagri.data.samples import Sample
from mmagri.geometry.outline import Outline
from mmagri.geometry.pruning.branch import image_scale
from mmagri.jobs.pruning import Pruning, cut_parts, stalks_of
from mmagri.results import Predictions, Target
from mmagri.scoring.counts import overall_and_by_condition
from mmagri.scoring.cut_matches import (
    CutMatches,
    Place,
    summarise_by_width,
    summarise_matches,
)
from mmagri.scoring.cut_scorer import OTHER_RULE_NOTE, CutMatcher, CutScorer
from mmagri.scoring.glossary import titles_of
from mmagri.scoring.harm import part_at
from mmagri.scoring.merging import score_merging
from mmagri.scoring.plants import ActualPoint, LabelledPlant, read_plant
from mmagri.scoring.scorer import register_scorer
from mmagri.scoring.tables import Table, metric_table

STEM_REACH_PX = 95


@register_scorer(Pruning)
class PruningScorer(CutScorer):
    """Scores the model's own rule, and beside it the published one on the same masks."""

    job: Pruning

    def matcher_for(self, sample: Sample) -> CutMatcher:
        plant = read_plant(sample, self.job.roles)
        return lambda result: _match_cuts(plant, result.targets)

    def summarise(self, matches: Sequence[CutMatches]) -> dict[str, float]:
        return _summarise(matches)

    def metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        roles, kept = self.job.roles, self.above_threshold(predictions)
        published_cuts = []
        for sample, found in zip(samples, kept, strict=True):
            cuts, _ = cut_parts(stalks_of(found, roles), self.card.view_size(sample.size_wh), method="paper")
            published_cuts.append(cuts)
        return {
            **self.merge_metrics(samples, predictions),
            **score_merging(samples, kept, roles, "paper", prefix="paper_merge"),
            **self.cut_metrics(samples, predictions),
            **score_cuts(samples, published_cuts, roles, prefix="paper_rule"),
        }

    def merge_metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        """Compute the metrics under `merge/`."""
        return score_merging(
            samples, self.above_threshold(predictions), self.job.roles, self.job.settings.rule
        )

    def tables(self, metrics: Mapping[str, float]) -> list[Table]:
        own, published = "This model's rule", "Published rule"
        cuts, merges = {"cut/": own, "paper_rule/": published}, {"merge/": own, "paper_merge/": published}
        return [
            *metric_table("Cut points", metrics, titles_of("cut"), cuts, OTHER_RULE_NOTE),
            *metric_table("Merging the pieces of a branch", metrics, titles_of("merge"), merges),
        ]


def judge_cuts(sample: Sample, targets: Sequence[Target], roles: Mapping[str, str]) -> CutMatches:
    """`roles` maps a class to "main_stem", "lateral", "keep_out" or "branch"."""
    return _match_cuts(read_plant(sample, roles), targets)


def score_cuts(
    samples: Sequence[Sample],
    targets_per_image: Sequence[Sequence[Target]],
    roles: Mapping[str, str],
    prefix: str = "cut",
) -> dict[str, float]:
    """The cut metrics of docs/scoring.md, overall and under `<prefix>/condition/<tag>/`."""
    matches = [
        judge_cuts(sample, found, roles) for sample, found in zip(samples, targets_per_image, strict=True)
    ]
    return overall_and_by_condition(prefix, samples, matches, _summarise)


def _match_cuts(plant: LabelledPlant, targets: Sequence[Target]) -> CutMatches:
    matches = CutMatches(labelled_parts=[hazard.part for hazard in plant.hazards])
    claims: list[list[Target]] = [[] for _ in plant.points]
    for cut in (target for target in targets if target.kind == "cut"):
        if part := part_at(cut.xy, plant.hazards):
            matches.harmful.append((cut, part))
        elif (claimed := _claimed_point(plant, cut.xy)) is not None:
            claims[claimed].append(cut)
        elif not any(mask.is_near(cut.xy, plant.slack_px) for mask in plant.ignored):
            matches.false.append(cut)
    for point, cuts in zip(plant.points, claims, strict=True):
        # The best score comes first, so that a higher threshold leaves the other matches as they are.
        cuts.sort(key=lambda cut: (-(cut.score or 0), math.dist(cut.xy, point.xy)))
        width_px = Outline(point.lateral).width / image_scale(plant.size_wh)
        matches.places.append(Place(point.xy, cuts[0] if cuts else None, width_px, point.is_derived))
        matches.false.extend(cuts[1:])
    return matches


def _claimed_point(plant: LabelledPlant, xy: tuple[float, float]) -> int | None:
    """The nearest actual point of the laterals under `xy`, if `xy` is within reach of that point's stem."""
    under = [index for index, point in enumerate(plant.points) if point.lateral.is_near(xy, plant.slack_px)]
    nearest = min(under, key=lambda index: math.dist(plant.points[index].xy, xy), default=None)
    reach_px = STEM_REACH_PX * image_scale(plant.size_wh)
    return None if nearest is None or _distance_from_stem(plant.points[nearest], xy) > reach_px else nearest


def _distance_from_stem(point: ActualPoint, xy: tuple[float, float]) -> float:
    """The paper measures along x. The shortest way is the same beside an upright stem, and suits all."""
    return math.dist(xy, point.xy) if point.stem is None else point.stem.distance_to(xy)


def _summarise(matches: Sequence[CutMatches]) -> dict[str, float]:
    distances = [distance for image in matches for distance in image.distances]
    median = {"junction_distance_px": float(np.median(distances)) if distances else 0.0}
    return summarise_matches(matches) | summarise_by_width(matches) | median
