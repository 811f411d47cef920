"""Loading and targets for FieldNet's plant form, which learns from masks and boxes together."""

from typing import Any

import cv2
import numpy as np
import torch
from mmengine.registry import TRANSFORMS

from mmagri.data.samples import Label, Sample
from mmagri.datasets.field import IGNORED_ID, LoadIdMap
from mmagri.datasets.field_targets import PackBoxTargets
from mmagri.geometry.outline import Outline
from mmagri.geometry.pieces import central_pixel
from mmagri.scoring.matching import label_region

LARGE_SHARE = 0.01
"""A stalk that covers less of the photo than this weighs more in the loss."""
MAX_WEIGHT = 3.0
JUNCTION_CELLS = 20
TANGLE_CLASSES = 2
"""Crowds of this many classes in one place do not say what is there."""


@TRANSFORMS.register_module()
class LoadPlantMap(LoadIdMap):
    """As `LoadIdMap`, but `ids` holds the masks alone, and `id_boxes` the labels that are boxes alone.

    A crowd of one class teaches that class. `aims_xy` are the places to cut that the labels state: the
    junctions, and the peduncles that name their truss.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        sample, classes = results["sample"], results["classes"]
        loaded = super().transform(results)
        is_box = [False, *(label.rle is None for label in sample.labels)]
        loaded["id_boxes"] *= np.array(is_box)[:, None]
        loaded["id_labels"] = np.array([0, *(classes.index(x.name) if x.name else 0 for x in sample.labels)])
        areas = np.bincount(loaded["ids"][::2, ::2].ravel(), minlength=len(is_box))
        large_area = LARGE_SHARE * areas.sum()
        loaded["id_weights"] = np.sqrt(large_area / (areas[: len(is_box)] + 1)).clip(1, MAX_WEIGHT)
        aims_xy = [xy for label in sample.labels if (xy := _aim(label))]
        scale = loaded["ids"].shape[1] / sample.size_wh[0]
        return loaded | {"aims_xy": scale * np.reshape(aims_xy, (-1, 2))}

    def paint(self, sample: Sample) -> np.ndarray:
        """Crowds lie lowest, and thick stalks over thin ones: a lateral's label may start inside its stem."""
        ids = np.zeros(sample.size_wh[::-1], np.uint16)
        crowds: dict[str, np.ndarray] = {}
        stalks = []
        for number, label in enumerate(sample.labels, 1):
            mask = label_region(label)
            has_outline = label.rle is not None
            if label.ignore:
                # A box round a crowd does not say which pixels are of its class, so it is left out too.
                name = label.name if has_outline else ""
                crowds[name] = crowds.get(name, False) | mask.to_full(sample.size_wh)
            if has_outline and mask.area:
                stalks.append((not label.ignore, Outline(mask).width, number, mask))
        for _, _, number, mask in sorted(stalks):
            x1, y1, x2, y2 = mask.box_xyxy
            ids[y1:y2, x1:x2][mask.pixels] = number
        doubt = sum(pixels * (1 if name else TANGLE_CLASSES) for name, pixels in crowds.items())
        is_scored = np.array([False, *(not label.ignore for label in sample.labels)])
        ids[(doubt >= TANGLE_CLASSES) & ~is_scored[ids]] = IGNORED_ID
        return ids


def _aim(label: Label) -> tuple[float, float] | None:
    if label.ignore:
        return None
    if not label.truss_box_xyxy:
        return label.junction_xy
    mask = label_region(label)
    return central_pixel(mask) if mask.area else None


@TRANSFORMS.register_module()
class PackPlantTargets(PackBoxTargets):
    """What `FieldPlantHead` learns: the boxes' maps, and at stride 2 `labels` and `pixel_weight`.

    In `labels`, 0 is the background. The weight is 0 on ignore regions, and greatest where cuts are made.
    """

    keeps_boxes_whole = True  # or the views, which are smaller than a near truss, teach a box for each part

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        ids = results["ids"][::2, ::2]
        is_ignored = ids == IGNORED_ID
        ids = np.where(is_ignored, 0, ids)
        near_aim = np.zeros(ids.shape, np.uint8)
        for x, y in np.rint(results["aims_xy"] / 2).astype(int).tolist():
            cv2.circle(near_aim, (x, y), JUNCTION_CELLS, 1, cv2.FILLED)
        weight = np.where(ids > 0, results["id_weights"][ids], 1) * (1 + near_aim) * ~is_ignored
        packed = super().transform(results)
        packed["data_samples"]["labels"] = torch.from_numpy(
            np.where(ids > 0, results["id_labels"][ids] + 1, 0)
        )
        packed["data_samples"]["pixel_weight"] = torch.from_numpy(weight.astype(np.float32))
        if "tokens" in results:
            packed["data_samples"]["tokens"] = results["tokens"]
        return packed
