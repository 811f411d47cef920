"""One photo's mistakes, each with a place and a name that says what went wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.data.samples import Label, Sample
from mmagri.geometry.pruning.branch import image_scale
from mmagri.results import Instance, Result
from mmagri.scoring.cut_matches import CutMatches
from mmagri.scoring.harm import OTHER
from mmagri.scoring.matching import MATCH_IOU, Matches, instance_region, label_region

PART_NAMES = {
    "main_stem": "a main stem",
    "peduncle": "a peduncle",
    "rachis": "a rachis",
    OTHER: "another keep-out class",
}
_NEAR_PX = 15
"""How near to a missed place, in a 960 px photo, a refusal must be to be named with it."""
_LEAST_IOU = 0.1
"""From here on, a false and a missed object are taken for the same one."""


@dataclass(frozen=True)
class Mistake:
    kind: str
    """`harmful`, `wrong` or `missed`."""
    text: str
    xy: tuple[float, float]
    box_xyxy: Sequence[float] | None = None


def cut_mistakes(sample: Sample, result: Result, cuts: CutMatches, weak_cuts: CutMatches) -> list[Mistake]:
    """Name a photo's harmful, wrong and missed cuts. `weak_cuts` are those of the lowest threshold."""
    mistakes = []
    for cut, part in cuts.harmful:
        hit = (part == OTHER and _label_at(sample, cut.xy)) or PART_NAMES[part]
        mistakes.append(Mistake("harmful", f"Harmful cut on {hit} (score {cut.score:.2f})", cut.xy))
    for cut in cuts.false:
        name = _label_at(sample, cut.xy)
        where = f"on {name}, but not at a place that needs one" if name else "on no labelled mask"
        mistakes.append(Mistake("wrong", f"Wrong cut {where} (score {cut.score:.2f})", cut.xy))
    weak_scores = {place.xy: place.cut.score for place in weak_cuts.places if place.cut}
    for xy in cuts.missed:
        if xy in weak_scores:
            cause = f": a right one scored only {weak_scores[xy]:.2f}"
        elif reason := _refusal_near(result, xy):
            cause = f", refused: {reason}"
        else:
            cause = ""
        mistakes.append(Mistake("missed", f"Missed cut{cause}", xy))
    return mistakes


def object_mistakes(matches: Matches, threshold: float, masks: bool) -> list[Mistake]:
    """Name a photo's false and missed objects at `threshold`. With `masks` false, boxes are compared."""
    scores = {partner: x.score for x, partner in zip(matches.instances, matches.label_indices, strict=True)}
    missed, mistakes = [], []
    for index, label in enumerate(matches.labels):
        if index not in scores or scores[index] < threshold:
            cause = f": a match scored only {scores[index]:.2f}" if index in scores else ""
            missed.append((label, label_region(label, masks)))
            mistakes.append(
                Mistake("missed", f"Missed {label.name}{cause}", label.box_xyxy[:2], label.box_xyxy)
            )
    for instance in (x for x in matches.false_positives if x.score >= threshold):
        region = instance_region(instance, masks)
        overlaps = [(region.iou(truth), label) for label, truth in missed]
        iou, nearest = max(overlaps, key=lambda pair: pair[0], default=(0, None))
        text = _false_text(instance, nearest if iou >= _LEAST_IOU else None, iou)
        # Its number goes in the lower corner, clear of that of a missed label in the same place.
        mistakes.append(Mistake("wrong", text, (instance.box[0], instance.box[3]), instance.box))
    return mistakes


def _false_text(instance: Instance, label: Label | None, iou: float) -> str:
    predicted = f"{instance.label} (score {instance.score:.2f})"
    if label and label.name == instance.label:
        return f"Poor outline of {predicted}: IoU {iou:.2f}, where {MATCH_IOU} is needed"
    if label and iou >= MATCH_IOU:
        return f"Wrong class: {predicted} is labelled {label.name}"
    return f"False {predicted}"


def _label_at(sample: Sample, xy: tuple[float, float]) -> str | None:
    """Return the class of the smallest labelled mask under a point."""
    under = []
    for label in sample.labels:
        if label.name and (mask := label.mask()) and mask.contains(xy):
            under.append((mask.area, label.name))
    return min(under)[1] if under else None


def _refusal_near(result: Result, xy: tuple[float, float]) -> str | None:
    reach = _NEAR_PX * image_scale(result.size)
    box = np.rint([xy[0] - reach, xy[1] - reach, xy[0] + reach + 1, xy[1] + reach + 1]).astype(int).tolist()
    for refusal in result.skipped:
        if result.instances[refusal.instance].region.window(box).any():
            return refusal.reason
    return None
