"""A photo's labels and predictions as the data sample of upstream's metrics and hooks, and back."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import BaseDataElement, InstanceData, PixelData
from mmseg.structures import SegDataSample

from mmagri.card import ModelCard
from mmagri.data.samples import Label, Sample
from mmagri.datasets.labelled import class_map
from mmagri.errors import InputError
from mmagri.masks import Mask
from mmagri.results import SCORE_FLOOR, Instance
from mmagri.scoring.matching import label_region
from mmagri.upstream.data_samples import instance_data, pixel_data


def data_sample(sample: Sample, found: Sequence[Instance], card: ModelCard, image_id: Any) -> BaseDataElement:
    meta = {"img_id": image_id, "img_path": str(sample.path), "ori_shape": sample.size_wh[::-1]}
    if card.config.get("default_scope") == "mmseg":
        truth = PixelData(data=torch.from_numpy(class_map(sample, card.classes)[None].astype(np.int64)))
        return SegDataSample(
            metainfo=meta, gt_sem_seg=truth, pred_sem_seg=pixel_data(found, card, sample.size_wh)
        )
    # `CocoMetric` reads `instances` where it has no file of its own.
    annotations = [
        _annotation(label, index, sample, card.has_masks)
        for label in sample.labels
        for index, name in enumerate(card.classes)
        if label.name in (name, "")
    ]
    return DetDataSample(
        metainfo=meta | {"instances": annotations},
        pred_instances=instance_data(found, card, sample.size_wh),
        gt_instances=_boxes([one for one in annotations if not one["ignore_flag"]]),
        ignored_instances=_boxes([one for one in annotations if one["ignore_flag"]]),
    )


def _annotation(label: Label, class_index: int, sample: Sample, with_mask: bool) -> dict[str, Any]:
    mask = (label.rle or label_region(label).to_rle(sample.size_wh)) if with_mask else None
    return {"bbox": label.box_xyxy, "bbox_label": class_index, "ignore_flag": int(label.ignore), "mask": mask}


def _boxes(annotations: Sequence[dict[str, Any]]) -> InstanceData:
    return InstanceData(
        bboxes=torch.tensor([one["bbox"] for one in annotations], dtype=torch.float32).reshape(-1, 4),
        labels=torch.tensor([one["bbox_label"] for one in annotations], dtype=torch.long),
    )


def read_data_sample(output: BaseDataElement, classes: Sequence[str]) -> tuple[Sample, list[Instance]]:
    """Return the labelled photo, and its instances best first, from what a detector's `test_step` gives.

    Raises InputError unless the predictions and the labels have masks at the photo's own size.
    """
    if "pred_instances" not in output or "masks" not in output.pred_instances:
        raise InputError("the model gives no instance masks. Use one that does, such as Mask R-CNN.")
    height, width = output.ori_shape[:2]
    truth = output.get("gt_instances", InstanceData())
    if "masks" not in truth or (truth.masks.height, truth.masks.width) != (height, width):
        raise InputError(
            "the data samples have no labelled masks at the photo's own size. In the test pipeline, put "
            "dict(type='LoadAnnotations', with_mask=True) after Resize and Pad."
        )
    labels = _read_labels(truth, classes, ignore=False)
    if ignored := output.get("ignored_instances"):
        labels += _read_labels(ignored, classes, ignore=True)
    sample = Sample(output.img_path, Path(output.img_path), (width, height), tuple(labels))

    predicted, found = output.pred_instances.cpu(), []
    for label, score, pixels in zip(predicted.labels, predicted.scores, predicted.masks, strict=True):
        if label >= len(classes):
            raise InputError(f"the model has more classes than the dataset's: {', '.join(classes)}.")
        mask = Mask.crop(pixels.numpy())
        if mask.area and score >= SCORE_FLOOR:
            found.append(Instance(classes[label], float(score), mask.box_xyxy, mask))
    return sample, sorted(found, key=lambda instance: -instance.score)


def _read_labels(truth: InstanceData, classes: Sequence[str], ignore: bool) -> list[Label]:
    labels = []
    for number, pixels in zip(truth.labels.tolist(), truth.masks.to_ndarray(), strict=True):
        mask = Mask.crop(pixels)
        labels.append(Label(classes[number], mask.box_xyxy, mask.to_rle(pixels.shape[::-1]), ignore))
    return labels
