"""A file's COCO run lengths, checked before pycocotools, which trusts them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmagri.errors import InputError
from mmagri.run_lengths import Rle, rle_from_edges, unpack_runs

_DAMAGED = "its run lengths do not add up to the photo's size. Export the labels again."
_PACKED = re.compile("[0-o]*[0-O]")


def checked_rle(segmentation: dict[str, Any], size_wh: Sequence[int]) -> Rle:
    """A file's plain or compressed RLE, which must cover the photo exactly."""
    width, height = size_wh
    if [float(side) for side in segmentation["size"]] != [height, width]:
        stated = f"{segmentation['size']!r:.40}"
        raise InputError(f"its mask has the size {stated}, not [{height}, {width}]. Export the labels again.")
    counts = segmentation["counts"]
    if isinstance(counts, str) and not _PACKED.fullmatch(counts):
        raise InputError(_DAMAGED)
    runs = unpack_runs(counts) if isinstance(counts, str) else np.array(counts, float)
    if not ((runs >= 0) & (runs <= width * height) & (runs % 1 == 0)).all() or runs.sum() != width * height:
        raise InputError(_DAMAGED)
    return rle_from_edges(np.cumsum(runs, dtype=np.int64), size_wh)
