"""mmagri's instances in the structures that OpenMMLab's metrics, hooks and visualisers read."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.structures import InstanceData, PixelData

from mmagri.card import ModelCard
from mmagri.errors import InputError
from mmagri.results import Instance


def dataset_meta(card: ModelCard) -> dict[str, Any]:
    """Return what upstream keeps as `model.dataset_meta`. A segmentor's first class is the background."""
    classes = card.classes
    if card.config.get("default_scope") == "mmseg":
        classes = (card.config.get("background_class", "background"), *classes)
    palette = np.random.default_rng(0).integers(0, 256, (len(classes), 3)).tolist()
    return {"classes": classes, "palette": list(map(tuple, palette)), "card": json.dumps(card.to_json())}


def card_of(model: torch.nn.Module) -> ModelCard:
    """Return the card of a model that `init_detector` or `DetInferencer` opened."""
    stored = getattr(model, "dataset_meta", {}).get("card")
    if stored is None:
        raise InputError(f"This {type(model).__name__} has no classes. Open it with its checkpoint.")
    return ModelCard.from_json(json.loads(stored), Path("dataset_meta"))


def instance_data(instances: Sequence[Instance], card: ModelCard, size_wh: Sequence[int]) -> InstanceData:
    """Return MMDetection's `pred_instances`. Masks are (N, H, W); a class without any gets its box filled."""
    data = InstanceData(
        bboxes=torch.tensor([instance.box for instance in instances]).reshape(-1, 4),
        scores=torch.tensor([instance.score for instance in instances]),
        labels=torch.tensor([card.classes.index(instance.label) for instance in instances], dtype=torch.long),
    )
    if card.has_masks:
        masks = np.zeros((len(instances), size_wh[1], size_wh[0]), bool)
        for full, instance in zip(masks, instances, strict=True):
            full[:] = instance.region.to_full(size_wh)
        data.masks = torch.from_numpy(masks)
    return data


def pixel_data(instances: Sequence[Instance], card: ModelCard, size_wh: Sequence[int]) -> PixelData:
    """Return MMSegmentation's `pred_sem_seg` (1, H, W), in which 0 is the background."""
    class_map = np.zeros((size_wh[1], size_wh[0]), np.int64)
    for instance in reversed(instances):
        if instance.mask is not None:
            x1, y1, x2, y2 = instance.mask.box_xyxy
            class_map[y1:y2, x1:x2][instance.mask.pixels] = card.classes.index(instance.label) + 1
    return PixelData(data=torch.from_numpy(class_map[None]))
