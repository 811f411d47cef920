"""One-to-one matching of one image's predicted instances to its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.data.samples import Label, Sample
from mmagri.geometry.boxes import box_area, box_iou, shared_area
from mmagri.masks import Mask
from mmagri.results import Instance

MATCH_IOU = 0.5


@dataclass(frozen=True)
class Matches:
    """Matching goes from the best score down, so dropping low scores leaves the other matches as they are."""

    labels: list[Label]
    """Those that are scored."""
    instances: list[Instance]
    """Best first, without those that an ignore label excuses."""
    label_indices: list[int | None]
    """For each instance, its index in `labels`, or None if it is a false positive."""

    @property
    def false_positives(self) -> list[Instance]:
        return [
            one for one, matched in zip(self.instances, self.label_indices, strict=True) if matched is None
        ]

    @property
    def missed(self) -> list[Label]:
        return [label for index, label in enumerate(self.labels) if index not in self.label_indices]


def label_region(label: Label, masks: bool = True) -> Mask:
    """Its mask, or its filled box if it has none or `masks` is false."""
    return (label.mask() if masks else None) or Mask.of_box(label.box_xyxy)


def instance_region(instance: Instance, masks: bool = True) -> Mask:
    return (instance.mask if masks else None) or Mask.of_box(instance.box)


def ignores(label: Label, name: str) -> bool:
    return label.ignore and label.name in ("", name)


def box_xywh(box_xyxy: Sequence[float]) -> list[float]:
    x1, y1, x2, y2 = map(float, box_xyxy)
    return [x1, y1, x2 - x1, y2 - y1]


def match_instances(sample: Sample, instances: Sequence[Instance], masks: bool) -> Matches:
    """COCO's rule at IoU 0.5: each instance in turn takes the free label of its class that it overlaps most.

    One that finds none is excused if at least half of it lies in an ignore label.
    """
    ranked = sorted(instances, key=lambda instance: -instance.score)
    labels = sorted(sample.labels, key=lambda label: label.ignore)
    scored = [label for label in labels if not label.ignore]
    free = set(range(len(scored)))
    kept, label_indices = [], []
    for instance, overlaps in zip(ranked, _overlaps(ranked, labels, masks), strict=True):
        enough = np.flatnonzero(overlaps >= MATCH_IOU).tolist()
        candidates = [index for index in enough if index in free and labels[index].name == instance.label]
        matched = max(candidates, key=overlaps.__getitem__, default=None)
        if matched is not None:
            free.remove(matched)
        elif any(ignores(labels[index], instance.label) for index in enough):
            continue
        kept.append(instance)
        label_indices.append(matched)
    return Matches(scored, kept, label_indices)


def _overlaps(instances: Sequence[Instance], labels: Sequence[Label], masks: bool) -> np.ndarray:
    """(instances, labels): IoU, or for an ignore label the share of the instance that lies in it."""
    overlaps = np.zeros((len(instances), len(labels)))
    if not overlaps.size:
        return overlaps
    if not masks:
        found = np.array([instance.box for instance in instances], float)[:, None]
        labelled = np.array([label.box_xyxy for label in labels], float)
        inside = shared_area(found, labelled) / np.maximum(box_area(found), 1e-12)
        return np.where([label.ignore for label in labels], inside, box_iou(found, labelled))
    regions = [instance_region(instance) for instance in instances]
    for column, label in enumerate(labels):
        truth = label_region(label)
        overlaps[:, column] = [
            region.overlap(truth) / max(region.area, 1) if label.ignore else region.iou(truth)
            for region in regions
        ]
    return overlaps
