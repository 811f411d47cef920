"""The picking paper's anchor clustering, as a part that a config can name."""

import numpy as np
from mmengine.registry import TASK_UTILS

from mmagri.geometry.anchors import METHODS, cluster_ratios, cluster_sizes


@TASK_UTILS.register_module()
class GIoUAnchorClustering:
    """K-means++ on box sizes, by GIoU with a term for shape. `distance` gives the paper's two baselines.

    Both methods take (N, 2) widths and heights, and raise `TooFewBoxes` if fewer than `count` differ.
    """

    def __init__(self, distance: str = "giou", seed: int = 0) -> None:
        if distance not in list(METHODS):
            raise ValueError(f"distance is one of {', '.join(METHODS)}, and not {distance!r}")
        if not isinstance(seed, int) or seed < 0:
            raise ValueError(f"seed is a whole number from 0, and not {seed!r}")
        self.distance, self.seed = distance, seed

    def __call__(self, sizes_wh: np.ndarray, count: int = 9) -> np.ndarray:
        """Return (count, 2) widths and heights, smallest area first."""
        return cluster_sizes(sizes_wh, count, self.distance, self.seed)

    def ratios(self, sizes_wh: np.ndarray, count: int = 3) -> np.ndarray:
        """Return (count,) heights over widths, rising."""
        return cluster_ratios(np.asarray(sizes_wh, float), count, self.distance, self.seed)
