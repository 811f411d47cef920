"""A network's arrays to instances. Masks are enlarged only for kept objects, and only inside their boxes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mmagri.card import ModelCard, Output
from mmagri.masks import Mask, SoftMask
from mmagri.results import CutPoint, Instance
from mmagri.runtime.fieldnet.grouping import CELL_PX, group_cells, sigmoid, winners
from mmagri.runtime.fieldnet.peaks import decode_cut_points

MAX_INSTANCES = 300
BOX_CELL_PX = 8

_SOFT_MARGIN_CELLS = 4
_SPECK_CELLS = 6
_POINT_REACH_PX = 8
"""How far from its stalk a marked point may lie, in the input's pixels."""

Arrays = Mapping[str, np.ndarray]


class Detection(NamedTuple):
    label: int
    score: float
    extent: Mask | np.ndarray
    """A mask, or else a box."""
    soft_mask: SoftMask | None = None
    cut_points: tuple[CutPoint, ...] = ()


Found = Iterator[Detection]


@dataclass(frozen=True)
class Frame:
    """How the network's input maps back onto the source image."""

    size_wh: tuple[int, int]
    input_wh: tuple[int, int]
    """Without padding."""

    def to_source(self, box_xyxy: Sequence[float] | np.ndarray) -> np.ndarray:
        (width, height), (input_width, input_height) = self.size_wh, self.input_wh
        return np.multiply(box_xyxy, (width / input_width, height / input_height) * 2)

    def paste(self, probabilities: np.ndarray, box_xyxy: Sequence[float] | np.ndarray) -> Mask:
        """Stretch `probabilities` (h, w) over a box of the input, and keep the source pixels above half."""
        x1, y1, x2, y2 = self.to_source(box_xyxy).tolist()
        left, top = max(0, math.floor(x1)), max(0, math.floor(y1))
        right, bottom = min(self.size_wh[0], math.ceil(x2)), min(self.size_wh[1], math.ceil(y2))
        if min(right - left, bottom - top, x2 - x1, y2 - y1) <= 0:
            return Mask.crop(np.zeros((0, 0), bool))
        step_x, step_y = probabilities.shape[1] / (x2 - x1), probabilities.shape[0] / (y2 - y1)
        to_cell = np.array(
            [[step_x, 0, (left + 0.5 - x1) * step_x - 0.5], [0, step_y, (top + 0.5 - y1) * step_y - 0.5]]
        )
        enlarged = cv2.warpAffine(
            probabilities.astype(np.float32, copy=False),
            to_cell,
            (right - left, bottom - top),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return Mask.crop(enlarged > 0.5, left, top)


def decode(outputs: Arrays, card: ModelCard, frame: Frame, threshold: float) -> list[Instance]:
    """The instances that score `threshold` or more, best first. `outputs` hold a batch of one."""
    arrays = {name: batch[0] for name, batch in outputs.items()}
    novelty = float(arrays.get("novelty", 0))
    instances = []
    for label, score, extent, soft_mask, cut_points in DECODERS[card.output](arrays, frame, threshold):
        mask = extent if isinstance(extent, Mask) else None
        box = extent.box_xyxy if isinstance(extent, Mask) else extent.clip(0, frame.size_wh * 2)
        x1, y1, x2, y2 = (round(float(side), 2) for side in box)
        if x1 < x2 and y1 < y2:
            name, box_xyxy = card.classes[label], (x1, y1, x2, y2)
            instances.append(Instance(name, float(score), box_xyxy, mask, {}, soft_mask, novelty, cut_points))
    return instances


def _best(scores: np.ndarray, threshold: float) -> np.ndarray:
    order = np.argsort(-scores, kind="stable")[:MAX_INSTANCES]
    # MMDeploy pads its detections with rows that score zero.
    return order[(scores[order].astype(float) >= threshold) & (scores[order] > 0)]


def _dense(outputs: Arrays, frame: Frame, threshold: float) -> Found:
    width, height = (-(-side // CELL_PX) for side in frame.input_wh)
    shape = outputs["shape"][:, :height, :width]
    groups = group_cells(shape, outputs["classes"], outputs["boxes"])
    for index in _best(groups.scores, threshold):
        x1, y1, x2, y2 = box = _with_margin(groups.cell_boxes[index].tolist(), 1, (width, height))
        logits = shape[0, y1:y2, x1:x2]
        # Background cells keep their probability, which places the edge between two cells.
        own = (groups.owner[y1:y2, x1:x2] == int(index) + 1) | (logits <= 0)
        mask = frame.paste(sigmoid(logits) * own, np.multiply(box, CELL_PX))
        yield Detection(groups.labels[index], groups.scores[index], mask)


def _detections(extent: Callable[[Arrays, int, Frame], Mask | np.ndarray]) -> Callable[..., Found]:
    def decoder(outputs: Arrays, frame: Frame, threshold: float) -> Found:
        for index in _best(outputs["dets"][:, 4], threshold):
            label, score = int(outputs["labels"][index]), outputs["dets"][index, 4]
            yield Detection(label, score, extent(outputs, index, frame))

    return decoder


def _box(outputs: Arrays, index: int, frame: Frame) -> np.ndarray:
    return frame.to_source(outputs["dets"][index, :4])


def _roi_mask(outputs: Arrays, index: int, frame: Frame) -> Mask:
    """It fades to nothing at the sides of its box, as in MMDetection and MMDeploy's SDK."""
    probabilities, box = outputs["masks"][index], outputs["dets"][index, :4]
    cell_wh = (box[2:] - box[:2]) / probabilities.shape[::-1]
    return frame.paste(np.pad(probabilities, 1), box + np.concatenate([-cell_wh, cell_wh]))


def _full_mask(outputs: Arrays, index: int, frame: Frame) -> Mask:
    mask = Mask.crop(outputs["masks"][index] > 0.5)
    box = _with_margin(mask.box_xyxy, 1, frame.input_wh)
    return frame.paste(mask.window(box), box)


def _semantic(outputs: Arrays, frame: Frame, threshold: float) -> Found:
    return _class_pieces(outputs["probabilities"], frame, threshold)


def _plant(outputs: Arrays, frame: Frame, threshold: float) -> Found:
    """The pieces of the classes that have masks, with their cut points, and the boxes of the others."""
    stalks = list(_class_pieces(outputs["probabilities"], frame, threshold, CELL_PX, _SPECK_CELLS))
    boxes = list(_detections(_box)(outputs, frame, threshold))
    if "point_heatmap" in outputs:  # plant models of format version 2 have none
        stalks = _with_cut_points(stalks, outputs, frame)
        boxes = _with_class_shares(boxes, outputs["box_heatmap"], frame)
    return iter(sorted(stalks + boxes, key=lambda detection: -detection.score))


def _with_cut_points(stalks: list[Detection], outputs: Arrays, frame: Frame) -> list[Detection]:
    """Give each marked point to the stalk of its class that covers the most around it, if any does."""
    reach = math.ceil(_POINT_REACH_PX * frame.size_wh[0] / frame.input_wh[0])
    points: list[list[CutPoint]] = [[] for _ in stalks]
    square = np.ones((2 * reach + 1,) * 2, bool)
    masks: dict[int, dict[int, Mask]] = defaultdict(dict)
    for index, stalk in enumerate(stalks):
        assert isinstance(stalk.extent, Mask)
        masks[stalk.label][index] = stalk.extent
    for label, point in decode_cut_points(outputs, frame.input_wh, frame.size_wh):
        x, y = map(round, point.xy)
        around = Mask(x - reach, y - reach, square)
        overlaps = {index: mask.overlap(around) for index, mask in masks[label].items()}
        if any(overlaps.values()):
            points[max(overlaps, key=overlaps.__getitem__)].append(point)
    return [stalk._replace(cut_points=tuple(own)) for stalk, own in zip(stalks, points, strict=True)]


def _with_class_shares(boxes: list[Detection], heatmaps: np.ndarray, frame: Frame) -> list[Detection]:
    """Give each box its class's share of the heat, which tells a ripe truss from one that is turning."""
    # The focal loss leaves much heat on the wrong class, which a power takes off again.
    heat = np.stack([cv2.blur(heatmap, (3, 3)) for heatmap in heatmaps]) ** 4
    shares = heat / (heat.sum(axis=0) + 1e-12)
    height, width = heatmaps.shape[1:]
    covered = frame.to_source(np.multiply((0, 0, width, height), BOX_CELL_PX))
    return [box._replace(soft_mask=SoftMask(shares[box.label], covered)) for box in boxes]


def _class_pieces(
    probabilities: np.ndarray,
    frame: Frame,
    threshold: float,
    cell_px: int = 1,
    least_cells: int = 1,
) -> Found:
    """One instance per connected piece of each class, from a map (1 + C, h, w) with the background first."""
    width, height = (-(-side // cell_px) for side in frame.input_wh)
    probabilities = probabilities[:, :height, :width]
    labels, pieces = winners(probabilities), []
    for label in range(1, len(probabilities)):
        for piece in Mask.crop(labels == label).pieces():
            if piece.area >= least_cells:
                x1, y1, x2, y2 = piece.box_xyxy
                pieces.append((label, probabilities[label, y1:y2, x1:x2][piece.pixels].mean(), piece))
    for index in _best(np.array([score for _, score, _ in pieces]), threshold):
        label, score, piece = pieces[index]
        x1, y1, x2, y2 = box = _with_margin(piece.box_xyxy, 1, (width, height))
        near = probabilities[:, y1:y2, x1:x2]
        # The lead over the next class places the edge between two pixels. Other pieces are left out.
        lead = near[label] - np.delete(near, label, axis=0).max(axis=0)
        mask = frame.paste((1 + lead) / 2 * (piece.window(box) | (lead <= 0)), np.multiply(box, cell_px))
        x1, y1, x2, y2 = box = _with_margin(piece.box_xyxy, _SOFT_MARGIN_CELLS, (width, height))
        soft_mask = SoftMask(
            probabilities[label, y1:y2, x1:x2].copy(), frame.to_source(np.multiply(box, cell_px))
        )
        yield Detection(label - 1, score, mask, soft_mask)


def _with_margin(box_xyxy: Sequence[int], margin: int, size_wh: tuple[int, int]) -> list[int]:
    x1, y1, x2, y2 = box_xyxy
    return [
        max(x1 - margin, 0),
        max(y1 - margin, 0),
        min(x2 + margin, size_wh[0]),
        min(y2 + margin, size_wh[1]),
    ]


DECODERS: dict[Output, Callable[[Arrays, Frame, float], Found]] = {
    "dense": _dense,
    "boxes": _detections(_box),
    "roi_masks": _detections(_roi_mask),
    "full_masks": _detections(_full_mask),
    "semantic": _semantic,
    "plant": _plant,
}
