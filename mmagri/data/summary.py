"""Counts and object sizes of a data set, as `mmagri check` reports them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from mmagri.data.problems import LEVELS
from mmagri.data.samples import Label, LabelledSet, Sample
from mmagri.masks import Mask

_WIDTHS_MEASURED = 300


def width_px(mask: Mask) -> float:
    """The diameter of the largest disc that fits inside: a stem's thickness, whatever its slant.

    An even width comes out one pixel short, since discs are centred on pixels.
    """
    padded = np.pad(mask.pixels, 1).view(np.uint8)
    return 2 * float(cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE).max()) - 1


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    if not values:
        return None
    return dict(
        zip(("p5", "median", "p95"), np.percentile(values, (5, 50, 95)).round(1).tolist(), strict=True)
    )


def _sizes(labels: list[Label]) -> dict[str, Any]:
    lengths = [max(x2 - x1, y2 - y1) for x1, y1, x2, y2 in (label.box_xyxy for label in labels)]
    measured = labels[:: len(labels) // _WIDTHS_MEASURED + 1]
    widths = [width_px(mask) for label in measured if (mask := label.mask())]
    return {"length_px": _spread(lengths), "width_px": _spread(widths)}


def _counts(samples: list[Sample], classes: Sequence[str]) -> dict[str, Any]:
    objects = Counter(label.name for sample in samples for label in sample.labels if not label.ignore)
    return {
        "images": len(samples),
        "images_without_objects": sum(all(label.ignore for label in sample.labels) for sample in samples),
        "objects": {name: objects[name] for name in classes},
        "ignore_regions": sum(label.ignore for sample in samples for label in sample.labels),
        "conditions": dict(sorted(Counter(one.condition for one in samples if one.condition).items())),
    }


def summarise(data: LabelledSet) -> dict[str, Any]:
    """Plain JSON data. An object's length is its box's longer side."""
    samples = [sample for members in data.splits.values() for sample in members]
    by_class: dict[str, list[Label]] = defaultdict(list)
    for label in (label for sample in samples for label in sample.labels if not label.ignore):
        by_class[label.name].append(label)
    problems = {
        f"{level}s": [
            {"kind": problem.kind, "file": str(problem.path), "message": problem.message}
            for problem in data.problems
            if problem.level == level
        ]
        for level in LEVELS
    }
    return {
        "root": str(data.root),
        "format": data.format,
        "classes": list(data.classes),
        "splits": {split: _counts(members, data.classes) for split, members in data.splits.items()},
        "image_sizes": dict(Counter("{}x{}".format(*sample.size_wh) for sample in samples).most_common()),
        "object_sizes": {name: _sizes(by_class[name]) for name in data.classes},
        "copies": [list(pair) for pair in data.copies or ()],
        "problem_counts": dict(Counter(problem.kind for problem in data.problems)),
        **problems,
    }
