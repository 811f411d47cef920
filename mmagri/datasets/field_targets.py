"""A view's ids and boxes as the maps that each of FieldNet's heads learns."""

from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS
from scipy import ndimage

from mmagri.datasets.field import IGNORED_ID
from mmagri.geometry.boxes import box_area
from mmagri.runtime.decoding import BOX_CELL_PX

FAR_LARGER = 3
GAUSSIAN_SPREAD = 0.15
"""A Gaussian's standard deviation, as a share of its box's side."""
GAUSSIAN_FOOT = 0.1
TYPICAL_GAUSSIAN_CELLS = 8
MIN_VISIBLE_SHARE = 0.3


@TRANSFORMS.register_module()
class PackFieldTargets(BaseTransform):
    """Turns `ids` into what `FieldHead` learns.

    At stride 2: `coverage`, `seam` and `pixel_weight`. At stride 4: `labels`, `distances` (.., 4) to the
    object's box, and `cell_weight`, which is 0 off the objects.
    """

    def __init__(self, seam_cells: int = 2) -> None:
        self.seam_kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * seam_cells + 1,) * 2)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        ignored = results["ids"] == IGNORED_ID
        ids = np.where(ignored, np.uint16(0), results["ids"])
        half = _pool(ids)
        quarter = _pool(half)
        boxes = np.zeros((len(results["id_labels"]), 4), np.float32)
        for number, window in enumerate(ndimage.find_objects(ids), 1):
            if window:
                boxes[number] = window[1].start, window[0].start, window[1].stop, window[0].stop
        cell_counts = np.bincount(quarter.ravel(), minlength=len(boxes)).astype(np.float32)
        # Between weighing cells alike, which ignores small objects, and objects alike, which is noisy.
        cell_weight = (cell_counts + 8) ** -0.6
        pixel_weight = np.clip((150 / (cell_counts + 8)) ** 0.5, 1, 3)
        cell_weight[0], pixel_weight[0] = 0, 1

        rows, columns = np.indices(quarter.shape, np.float32)
        centres = 4 * np.stack([columns, rows], axis=-1) + 2
        own = boxes[quarter]
        targets = {
            "coverage": cv2.resize((ids > 0).astype(np.float32), half.shape[::-1]),
            "seam": self._seam(half, cell_counts),
            "pixel_weight": cv2.dilate(pixel_weight[half], self.seam_kernel) * ~_pool(ignored),
            "labels": results["id_labels"][quarter],
            "distances": np.concatenate([centres - own[..., :2], own[..., 2:] - centres], axis=-1).clip(
                min=0.5
            ),
            "cell_weight": cell_weight[quarter],
        }
        return _packed(results["img"], targets)

    def _seam(self, ids: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Cells near another object. One far larger than that gets none, or laterals would chop up a stem."""
        distinct = (sizes + np.linspace(0.1, 0.9, len(sizes))).astype(np.float32)
        distinct[0] = 0
        own = distinct[ids]
        largest = cv2.dilate(own, self.seam_kernel)
        smallest = cv2.erode(np.where(ids > 0, own, np.float32(np.inf)), self.seam_kernel)
        meets_peer = (smallest < own) & (own / FAR_LARGER < smallest)
        return ((ids > 0) & ((largest > own) | meets_peer)).astype(np.float32)


@TRANSFORMS.register_module()
class PackClassTargets(BaseTransform):
    """What `FieldClassHead` learns, at stride 2: each cell's `labels`, the `coverage` of the cell by objects,
    and `pixel_weight`, which is 0 on ignore regions.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        ignored = results["ids"] == IGNORED_ID
        ids = np.where(ignored, np.uint16(0), results["ids"])
        half = _pool(ids)
        targets = {
            "labels": results["id_labels"][half],
            "coverage": cv2.resize((ids > 0).astype(np.float32), half.shape[::-1]),
            "pixel_weight": (~_pool(ignored)).astype(np.float32),
        }
        return _packed(results["img"], targets)


@TRANSFORMS.register_module()
class PackBoxTargets(BaseTransform):
    """What `FieldBoxHead` learns, for each class and cell.

    `heatmap` is a Gaussian that is 1 at an object's centre, `distances` (.., 4) lead to that object's box,
    and `box_weight` weighs them. `cell_weight` is 0 on ignore regions.
    """

    keeps_boxes_whole = False
    """Whether a box goes on past the view's edge. It then counts only if most of it is in view."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        ids, whole = results["ids"], results["id_boxes"]
        in_cells = np.s_[BOX_CELL_PX // 2 :: BOX_CELL_PX, BOX_CELL_PX // 2 :: BOX_CELL_PX]
        cell_weight = (ids[in_cells] != IGNORED_ID).astype(np.float32)
        centres = BOX_CELL_PX * (np.indices(cell_weight.shape, np.float32)[::-1].transpose(1, 2, 0) + 0.5)
        heatmap, box_weight = np.zeros((2, results["class_count"], *cell_weight.shape), np.float32)
        distances = np.ones((*heatmap.shape, 4), np.float32)
        visible = whole.clip(0, ids.shape[::-1] * 2)
        areas = box_area(visible)
        boxes, least_share = (whole, 0.5) if self.keeps_boxes_whole else (visible, MIN_VISIBLE_SHARE)
        for number in np.argsort(-areas)[: np.count_nonzero(areas)]:
            box, label = boxes[number], results["id_labels"][number]
            spread = np.maximum((box[2:] - box[:2]) * GAUSSIAN_SPREAD, BOX_CELL_PX / 2)
            gaussian = np.exp(-0.5 * (((centres - (box[:2] + box[2:]) / 2) / spread) ** 2).sum(axis=-1))
            gaussian /= gaussian.max()
            if areas[number] < least_share * box_area(whole[number]):
                # A sliver may or may not be told for what it is.
                cell_weight[gaussian > np.maximum(heatmap.max(axis=0), GAUSSIAN_FOOT)] = 0
                continue
            own = gaussian > np.maximum(heatmap[label], GAUSSIAN_FOOT)
            heatmap[label] = np.maximum(heatmap[label], gaussian)
            distances[label, own] = np.hstack([centres[own] - box[:2], box[2:] - centres[own]]).clip(min=0.5)
            box_weight[label, own] = gaussian[own] / gaussian.sum() ** 0.75
            # Or the many cells of large objects would drown the few of small ones.
            cell_weight[own] = np.clip((TYPICAL_GAUSSIAN_CELLS / gaussian.sum()) ** 0.5, 0.7, 2.5)
        targets = {
            "heatmap": heatmap,
            "distances": distances,
            "box_weight": box_weight,
            "cell_weight": cell_weight,
        }
        return _packed(results["img"], targets)


def _packed(image: np.ndarray, targets: dict[str, np.ndarray]) -> dict[str, Any]:
    return {
        "inputs": torch.from_numpy(image).permute(2, 0, 1),
        "data_samples": {name: torch.from_numpy(target) for name, target in targets.items()},
    }


def _pool(values: np.ndarray) -> np.ndarray:
    """A set value of each 2x2 block, so that a thin object is never lost, and none is favoured."""
    rows = np.where(values[::2], values[::2], values[1::2])
    return np.where(rows[:, 1::2], rows[:, 1::2], rows[:, ::2])
