"""Two faults in MMDetection 3.3 and MMSegmentation 1.2 that change what a config means."""

from typing import Any

import numpy as np
from mmdet.datasets.transforms import colorspace, geometric
from mmseg.models.losses import cross_entropy_loss
from torch import Tensor

_MAX_LEVEL = 10
_upstream_cross_entropy = cross_entropy_loss.cross_entropy


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    weight: Tensor | None = None,
    class_weight: Tensor | None = None,
    *,
    avg_factor: Any = None,
    ignore_index: int = -100,
    **settings: Any,
) -> Tensor:
    """mmseg looks up a class weight for ignored pixels too, which fails on every padded crop."""
    if class_weight is not None and avg_factor is None and settings.get("reduction", "mean") == "mean":
        avg_factor = class_weight[labels[labels != ignore_index]].sum()
    return _upstream_cross_entropy(
        logits, labels, weight, class_weight, avg_factor=avg_factor, ignore_index=ignore_index, **settings
    )


def level_to_magnitude(level: int | None, min_mag: float, max_mag: float) -> float:
    """mmdet rounds to 0.1, so that a shift of up to 10% is either none or all of it."""
    # MMEngine seeds NumPy's global state in each worker.
    share = np.random.rand() if level is None else level / _MAX_LEVEL  # noqa: NPY002
    return min_mag + share * (max_mag - min_mag)


def repair_upstream() -> None:
    cross_entropy_loss.cross_entropy = cross_entropy
    geometric.level_to_mag = colorspace.level_to_mag = level_to_magnitude
