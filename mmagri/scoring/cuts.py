"""Cut points against labels: the criterion of Liang, Zhang and Wang (2022), and what it leaves out."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mmagri.data.samples import Sample
from mmagri.geometry.outline import Outline
from mmagri.geometry.pruning.branch import image_scale
from mmagri.results import Instance, Target
from mmagri.scoring.counts import overall_and_by_condition
from mmagri.scoring.cut_matches import (
    CutMatcher,
    CutMatches,
    Place,
    choose_matched_threshold,
    summarise_by_width,
    summarise_matches,
)
from mmagri.scoring.harm import part_at
from mmagri.scoring.plants import ActualPoint, LabelledPlant, distance_to, read_plant

STEM_REACH_PX = 95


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


def choose_planning_threshold(
    samples: Sequence[Sample],
    predictions: Sequence[Sequence[Instance]],
    roles: Mapping[str, str],
    find_targets: Callable[[list[Instance], tuple[int, int]], Sequence[Target]],
) -> float:
    def matcher_of(sample: Sample) -> CutMatcher:
        plant = read_plant(sample, roles)
        return lambda kept: _match_cuts(plant, find_targets(kept, sample.size_wh))

    return choose_matched_threshold(map(matcher_of, samples), predictions)


def _match_cuts(plant: LabelledPlant, targets: Sequence[Target]) -> CutMatches:
    matches = CutMatches(labelled_parts=[hazard.part for hazard in plant.hazards])
    claims: list[list[Target]] = [[] for _ in plant.points]
    for cut in (target for target in targets if target.kind == "cut"):
        if part := part_at(cut.xy, plant.hazards):
            matches.harmful.append((cut, part))
        elif (claimed := _claimed_point(plant, cut.xy)) is not None:
            claims[claimed].append(cut)
        elif not any(mask.contains(cut.xy) for mask in plant.ignored):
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
    under = [index for index, point in enumerate(plant.points) if point.lateral.contains(xy)]
    nearest = min(under, key=lambda index: math.dist(plant.points[index].xy, xy), default=None)
    reach_px = STEM_REACH_PX * image_scale(plant.size_wh)
    return None if nearest is None or _distance_from_stem(plant.points[nearest], xy) > reach_px else nearest


def _distance_from_stem(point: ActualPoint, xy: tuple[float, float]) -> float:
    """The paper measures along x. The shortest way is the same beside an upright stem, and suits all."""
    return math.dist(xy, point.xy) if point.stem is None else distance_to(point.stem, xy)


def _summarise(matches: Sequence[CutMatches]) -> dict[str, float]:
    distances = [distance for image in matches for distance in image.distances]
    median = {"junction_distance_px": float(np.median(distances)) if distances else 0.0}
    return summarise_matches(matches) | summarise_by_width(matches) | median
