"""Cut points against labels: the criterion of Liang, Zhang and Wang (2022), and what it leaves out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.data.samples import Sample
from mmagri.geometry.branch import image_scale
from mmagri.results import Instance, Target
from mmagri.scoring.plants import ActualPoint, LabelledPlant, read_plant
from mmagri.scoring.tally import overall_and_by_condition, precision_recall_f1, ratio

STEM_REACH_PX = 95
THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
HARMFUL_CUT_WEIGHT = 10
NEAR_TIE = 0.005


@dataclass(frozen=True)
class CutVerdicts:
    """One image's cuts. Each is in one list of targets, or in none if an ignore label excuses it."""

    right: list[Target]
    false: list[Target]
    """Wrong but harmless to the plant: off the laterals, too far out, or a second point for one junction."""
    on_main_stem: list[Target]
    on_keep_out: list[Target]
    missed: list[tuple[float, float]]
    """The junctions that got no right point."""
    distances: list[float]
    """From each right point to its junction, in pixels."""

    @property
    def harmful(self) -> int:
        return len(self.on_main_stem) + len(self.on_keep_out)

    @property
    def points(self) -> int:
        return len(self.right) + len(self.false) + self.harmful

    @property
    def actual(self) -> int:
        return len(self.right) + len(self.missed)


def judge_cuts(sample: Sample, targets: Sequence[Target], roles: Mapping[str, str]) -> CutVerdicts:
    """`roles` maps a class to "main_stem", "lateral", "keep_out" or "branch"."""
    return _judge(read_plant(sample, roles), targets)


def score_cuts(
    samples: Sequence[Sample],
    targets_per_image: Sequence[Sequence[Target]],
    roles: Mapping[str, str],
    prefix: str = "cut",
) -> dict[str, float]:
    """The cut figures of docs/scoring.md, overall and under `<prefix>/condition/<tag>/`."""
    verdicts = [
        judge_cuts(sample, found, roles) for sample, found in zip(samples, targets_per_image, strict=True)
    ]
    return overall_and_by_condition(prefix, samples, verdicts, _summarise)


def choose_cut_threshold(
    samples: Sequence[Sample],
    predictions: Sequence[Sequence[Instance]],
    roles: Mapping[str, str],
    find_targets: Callable[[list[Instance], tuple[int, int]], Sequence[Target]],
) -> float:
    """The one of `THRESHOLDS` with the best cut F1, a harmful cut counting as ten false ones.

    Of a run of near-ties it is the middle, which is the least likely to be luck. 0.5 if no cut is right.
    """
    right, weighted_total = np.zeros((2, len(THRESHOLDS)))
    for sample, instances in zip(samples, predictions, strict=True):
        plant = read_plant(sample, roles)
        by_count: dict[int, CutVerdicts] = {}
        for index, threshold in enumerate(THRESHOLDS):
            kept = [instance for instance in instances if instance.score >= threshold]
            if len(kept) not in by_count:
                by_count[len(kept)] = _judge(plant, find_targets(kept, sample.size_wh))
            verdicts = by_count[len(kept)]
            right[index] += len(verdicts.right)
            weighted_total[index] += (
                verdicts.points + verdicts.actual + (HARMFUL_CUT_WEIGHT - 1) * verdicts.harmful
            )
    if not right.any():
        return 0.5
    merit = 2 * right / weighted_total
    tied = np.flatnonzero((merit >= merit.max() - NEAR_TIE) & (right > 0))
    plateau = max(np.split(tied, np.flatnonzero(np.diff(tied) > 1) + 1), key=len)
    return THRESHOLDS[plateau[len(plateau) // 2]]


def _judge(plant: LabelledPlant, targets: Sequence[Target]) -> CutVerdicts:
    verdicts = CutVerdicts([], [], [], [], [], [])
    claims: list[list[Target]] = [[] for _ in plant.points]
    for cut in (target for target in targets if target.kind == "cut"):
        if any(stem.contains(cut.xy) for stem in plant.stems):
            verdicts.on_main_stem.append(cut)
        elif any(mask.contains(cut.xy) for mask in plant.keep_out):
            verdicts.on_keep_out.append(cut)
        elif (claimed := _claimed_point(plant, cut.xy)) is not None:
            claims[claimed].append(cut)
        elif not any(mask.contains(cut.xy) for mask in plant.ignored):
            verdicts.false.append(cut)
    for point, cuts in zip(plant.points, claims, strict=True):
        if not cuts:
            verdicts.missed.append(point.xy)
            continue
        nearest, *surplus = sorted(cuts, key=lambda cut: math.dist(cut.xy, point.xy))
        verdicts.right.append(nearest)
        verdicts.distances.append(math.dist(nearest.xy, point.xy))
        verdicts.false.extend(surplus)
    return verdicts


def _claimed_point(plant: LabelledPlant, xy: tuple[float, float]) -> int | None:
    """The nearest actual point of the laterals under `xy`, if `xy` is within reach of that point's stem."""
    under = [index for index, point in enumerate(plant.points) if point.lateral.contains(xy)]
    nearest = min(under, key=lambda index: math.dist(plant.points[index].xy, xy), default=None)
    reach_px = STEM_REACH_PX * image_scale(plant.size_wh)
    return None if nearest is None or _sideways_distance(plant.points[nearest], xy) > reach_px else nearest


def _sideways_distance(point: ActualPoint, xy: tuple[float, float]) -> float:
    """From `xy` to the point's stem along x, in that row or else in the nearest row that the stem has."""
    if point.stem is None:
        return abs(xy[0] - point.xy[0])
    rows = np.flatnonzero(point.stem.pixels.any(axis=1))
    row = rows[np.abs(rows + point.stem.y - xy[1]).argmin()]
    return float(np.abs(np.flatnonzero(point.stem.pixels[row]) + point.stem.x - xy[0]).min())


def _summarise(verdicts: Sequence[CutVerdicts]) -> dict[str, float]:
    distances = [distance for image in verdicts for distance in image.distances]
    points, actual = sum(image.points for image in verdicts), sum(image.actual for image in verdicts)
    return {
        "success": ratio(len(distances), actual),
        "precision": ratio(len(distances), points),
        "f1": precision_recall_f1(len(distances), points, actual)["f1"],
        "junction_distance_px": float(np.median(distances)) if distances else 0.0,
        "on_main_stem": float(sum(len(image.on_main_stem) for image in verdicts)),
        "on_keep_out": float(sum(len(image.on_keep_out) for image in verdicts)),
        "right": float(len(distances)),
        "points": float(points),
        "actual": float(actual),
    }
