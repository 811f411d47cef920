"""Many small things painted at once, and the labels that a finished canvas shows."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmagri.data.samples import Label
from mmagri.masks import Mask
from mmagri.synth.curves import unit
from mmagri.synth.painting import Canvas


def placed(shape: np.ndarray, centres_xy: np.ndarray, headings: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(n, k, 2): a copy of `shape` (k, 2) for each centre, turned and scaled."""
    axes = np.stack([unit(headings), unit(headings + np.pi / 2)], axis=1)
    return centres_xy[:, None] + shape @ (axes * sizes[:, None, None])


def fill_all(canvas: Canvas, outlines: np.ndarray, bgr: np.ndarray, owner: int | None = 0) -> None:
    """Convex `outlines` (n, k, 2) in one colour. With `owner` None, the pixels keep their owners."""
    colour = bgr.tolist()
    for outline in np.rint(outlines).astype(np.int32):
        cv2.fillConvexPoly(canvas.image, outline, colour)
        if owner is not None:
            cv2.fillConvexPoly(canvas.owners, outline, (owner,))


def visible_labels(canvas: Canvas, names: Sequence[str]) -> tuple[Label, ...]:
    """A label for each owner that shows. `names` are those of owners 1, 2 and so on."""
    masks = [(name, Mask.crop(canvas.owners == owner)) for owner, name in enumerate(names, 1)]
    return tuple(Label(name, mask.box_xyxy, mask.to_rle(canvas.size_wh)) for name, mask in masks if mask.area)
