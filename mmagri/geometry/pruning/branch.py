"""What both pruning rules share: the roles, and a branch made of one or more masks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from mmagri.masks import Mask
from mmagri.roles import KEEP_OUT, LATERAL, MAIN_STEM

ROLES = (MAIN_STEM, LATERAL, KEEP_OUT)

ClearanceOf = Callable[[Sequence[int]], float | None]
"""From the indices of a lateral's masks to its clearance in pixels, or to None for the rule's own."""


@dataclass(frozen=True)
class Branch:
    role: str | None
    """None where it was not given and cannot be inferred."""
    members: tuple[int, ...]
    """Indices of its masks, ascending."""


def image_scale(size_wh: Sequence[int]) -> float:
    """The factor on pixel constants, which are stated for a photo whose long side is 960 px."""
    return max(size_wh) / 960


def overlapping_boxes(masks: Sequence[Mask]) -> list[tuple[int, int]]:
    """The pairs (i, j), i < j, of non-empty masks whose boxes overlap."""
    boxes = np.array([mask.box_xyxy for mask in masks]).reshape(-1, 4)
    starts_before = (boxes[:, None, :2] < boxes[None, :, 2:]).all(axis=2)
    starts_before &= (boxes[:, 2] > boxes[:, 0])[:, None]
    first, second = np.nonzero(starts_before & starts_before.T)
    return [(i, j) for i, j in zip(first.tolist(), second.tolist(), strict=True) if i < j]


def linked_groups(items: Iterable[int], links: Iterable[tuple[int, int]]) -> list[tuple[int, ...]]:
    """The connected groups, each ascending, in the order of their first items.

    >>> linked_groups(range(4), [(3, 0), (2, 3)])
    [(0, 2, 3), (1,)]
    """
    groups = DisjointSet(items)
    for first, second in links:
        groups.merge(first, second)
    return sorted(tuple(sorted(group)) for group in groups.subsets())
