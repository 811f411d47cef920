"""COCO's average precision, by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmagri.data.samples import Sample
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.scoring.matching import box_xywh, ignores


def average_precision(
    samples: Sequence[Sample], predictions: Sequence[Sequence[Instance]], classes: Sequence[str], masks: bool
) -> dict[str, dict[str, float]]:
    """`{class: {"ap": ..., "ap50": ...}}`, of masks or of boxes, for the classes that have labels."""
    truth: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []
    for image_id, (sample, instances) in enumerate(zip(samples, predictions, strict=True)):
        for category_id, name in enumerate(classes):
            # The area only picks a size range, and one range holds them all.
            common = {"image_id": image_id, "category_id": category_id, "area": 1}
            for label in sample.labels:
                if label.name == name or ignores(label, name):
                    rle = (label.rle or Mask.of_box(label.box_xyxy).to_rle(sample.size_wh)) if masks else None
                    shape = {"bbox": box_xywh(label.box_xyxy), "segmentation": rle}
                    truth.append(common | shape | {"iscrowd": int(label.ignore)})
            for instance in instances:
                if instance.label == name:
                    rle = instance.region.to_rle(sample.size_wh) if masks else None
                    shape = {"bbox": box_xywh(instance.box), "segmentation": rle}
                    found.append(common | shape | {"score": instance.score})
    with contextlib.redirect_stdout(io.StringIO()):
        indexes = (_index(annotations, samples, len(classes)) for annotations in (truth, found))
        evaluation = COCOeval(*indexes, "segm" if masks else "bbox")
        evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    # (IoU, recall, class, size range, detections), filled with -1 for a class without labels.
    by_class = np.moveaxis(evaluation.eval["precision"], 2, 0)
    return {
        name: {"ap": float(precision.mean()), "ap50": float(precision[0].mean())}
        for name, precision in zip(classes, by_class, strict=True)
        if precision.min() >= 0
    }


def _index(annotations: list[dict[str, Any]], samples: Sequence[Sample], class_count: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i, "width": s.size_wh[0], "height": s.size_wh[1]} for i, s in enumerate(samples)],
        "categories": [{"id": category_id} for category_id in range(class_count)],
        # pycocotools reads the id 0 as "unmatched".
        "annotations": [
            annotation | {"id": number} for number, annotation in enumerate(annotations, start=1)
        ],
    }
    coco.createIndex()
    return coco
