"""IoU-balanced sampling of negatives (Pang et al., 2019)."""

import mmagri.upstream  # noqa: F401

# isort: split
from typing import Any

import numpy as np
from mmdet.models.task_modules.samplers import IoUBalancedNegSampler
from mmengine.registry import TASK_UTILS


@TASK_UTILS.register_module()
class EvenIoUSampler(IoUBalancedNegSampler):
    """Draws `floor_fraction` of the negatives from those that touch no object, and the rest evenly by IoU.

    It mends two faults of upstream's. With the default `floor_thr`, that stops drawing plain background after
    its first call. And its bins reach up to the best positive, so the last of three holds no negative.
    """

    def __init__(self, num: int, pos_fraction: float, floor_fraction: float = 0.25, **settings: Any) -> None:
        super().__init__(num, pos_fraction, floor_thr=0, floor_fraction=floor_fraction, **settings)

    def sample_via_interval(self, max_overlaps: np.ndarray, full_set: set[int], num_expected: int) -> Any:
        negative = np.isin(np.arange(len(max_overlaps)), list(full_set))
        return super().sample_via_interval(max_overlaps * negative, full_set, num_expected)
