"""COCO run lengths: checked before pycocotools, which trusts them, and written without a full-size array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from mmagri.errors import InputError
from mmagri.masks import Mask, Rle

_DAMAGED = "its run lengths do not add up to the photo's size. Export the labels again."


def as_text(rle: dict[str, Any]) -> Rle:
    """pycocotools' result, with `counts` as a string."""
    return {"size": [int(side) for side in rle["size"]], "counts": rle["counts"].decode()}


def _from_edges(edges: np.ndarray, size_wh: Sequence[int]) -> Rle:
    """`edges` are the positions, counted down each column in turn, where the mask turns on or off."""
    width, height = size_wh
    # A run of no length would widen the box that pycocotools finds.
    edges, repeats = np.unique(edges, return_counts=True)
    edges = edges[(repeats % 2 == 1) & (edges < width * height)]
    counts = np.diff(np.concatenate(([0], edges, [width * height]))).tolist()
    return as_text(coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width))


def _unpack(counts: str) -> np.ndarray:
    """Each number is signed, five bits a letter, and from the fourth on relative to the one two before."""
    letters = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    if not letters.size or letters.min() < 0 or letters.max() > 63 or letters[-1] & 32:
        raise InputError(_DAMAGED)
    ends = np.flatnonzero(letters & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    shifts = 5 * (np.arange(letters.size) - np.repeat(starts, lengths))
    runs = np.add.reduceat((letters & 31) << shifts, starts) - ((letters[ends] >> 4 & 1) << 5 * lengths)
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs


def checked_rle(segmentation: dict[str, Any], size_wh: Sequence[int]) -> Rle:
    """A file's plain or compressed RLE, which must cover the photo exactly."""
    width, height = size_wh
    if [float(side) for side in segmentation["size"]] != [height, width]:
        stated = f"{segmentation['size']!r:.40}"
        raise InputError(f"its mask has the size {stated}, not [{height}, {width}]. Export the labels again.")
    counts = segmentation["counts"]
    runs = _unpack(counts) if isinstance(counts, str) else np.array(counts, float)
    if not ((runs >= 0) & (runs <= width * height) & (runs % 1 == 0)).all() or runs.sum() != width * height:
        raise InputError(_DAMAGED)
    return _from_edges(np.cumsum(runs, dtype=np.int64), size_wh)


def piece_rle(mask: Mask, size_wh: Sequence[int]) -> Rle:
    """`mask.to_rle`, for a mask within the photo, at a cost that follows the mask's size."""
    padded = np.zeros((mask.pixels.shape[1], mask.pixels.shape[0] + 2), bool)
    padded[:, 1:-1] = mask.pixels.T
    columns, rows = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), padded.shape[1] - 1)
    return _from_edges((columns + mask.x) * size_wh[1] + rows + mask.y, size_wh)
