"""COCO's run lengths, packed and unpacked without the full-size array that pycocotools would need."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

Rle = dict[str, Any]
"""COCO's compressed run-length form: `{"size": [height, width], "counts": str}`."""


def as_text(rle: dict[str, Any]) -> Rle:
    """pycocotools' result, with `counts` as a string."""
    return {"size": [int(side) for side in rle["size"]], "counts": rle["counts"].decode()}


def rle_from_edges(edges: np.ndarray, size_wh: Sequence[int]) -> Rle:
    """`edges` are the positions, counted down each column in turn, where the mask turns on or off."""
    width, height = size_wh
    # A run of no length would widen the box that pycocotools finds.
    edges, repeats = np.unique(edges, return_counts=True)
    edges = edges[(repeats % 2 == 1) & (edges < width * height)]
    counts = np.diff(np.concatenate(([0], edges, [width * height]))).tolist()
    return as_text(coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width))


def unpack_runs(counts: str) -> np.ndarray:
    """Each number is signed, five bits a letter, and from the fourth on relative to the one two before."""
    letters = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(letters & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    shifts = 5 * (np.arange(letters.size) - np.repeat(starts, lengths))
    runs = np.add.reduceat((letters & 31) << shifts, starts) - ((letters[ends] >> 4 & 1) << 5 * lengths)
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs
