"""A photo's labels and predictions as the data sample that upstream's metrics and hooks expect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import BaseDataElement, InstanceData, PixelData
from mmseg.structures import SegDataSample

from mmagri.card import ModelCard
from mmagri.data.samples import Label, Sample
from mmagri.datasets.labelled import class_map
from mmagri.results import Instance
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
        _annotation(label, index, sample, card.output != "boxes")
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
