"""The classical baselines, as a backbone and decode heads: HSV thresholds, K-means, and Otsu's threshold."""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from scipy.cluster.vq import kmeans2, vq
from torch import Tensor, nn
from torch.nn import functional

from mmagri.models.layers.retinex import retinex

LEVELS = 64
"""Colours are counted in a cube of this many levels of red, green and blue."""
HSV_BINS = (24, 16, 16)
CLUSTERED_PIXELS = 20_000
NEVER = -30.0


@cache
def _cube_in(conversion: int) -> np.ndarray:
    """(LEVELS ** 3, 3): the middle colour of each cell, converted by OpenCV."""
    rgb = (np.indices((LEVELS,) * 3).reshape(3, -1).T + 0.5) / LEVELS
    return cv2.cvtColor(rgb[None].astype(np.float32, order="C"), conversion)[0]


def _count_by(groups: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    return np.stack([np.bincount(groups, row, size) for row in counts])


def _f1(chosen: np.ndarray, objects: float) -> np.ndarray:
    """Of choices that hold `chosen[0]` background pixels, and `chosen[1]` of all `objects` pixels."""
    return 2 * chosen[1] / (chosen[0] + chosen[1] + objects)


def _ranges(bins: int, circular: bool) -> np.ndarray:
    """(ranges, bins): every run of neighbouring bins, the longest first."""
    runs = [
        (np.arange(bins) - start) % bins < length
        for length in range(bins, 0, -1)
        for start in range(bins if circular and length < bins else bins - length + 1)
    ]
    return np.array(runs)


class ColourHead(BaseModule):
    """Tells objects from background by a table of colours. All objects get the commonest class.

    Each training step counts the labelled colours of its photos, and refits the table to all counted so far.
    A pixel is an object's when most of the `window` x `window` around it have a colour of the table.
    """

    align_corners = False
    counts: Tensor
    class_pixels: Tensor
    table: Tensor

    def __init__(self, num_classes: int, window: int = 5) -> None:
        if window < 1 or window % 2 == 0:
            raise ValueError(f"the window must be an odd number of pixels, not {window}")
        super().__init__()
        self.num_classes = self.out_channels = num_classes
        self.window = window
        self.register_buffer("counts", torch.zeros(2, LEVELS**3, dtype=torch.long))
        self.register_buffer("class_pixels", torch.zeros(num_classes, dtype=torch.long))
        self.register_buffer("table", torch.zeros(LEVELS**3))
        # All that the optimiser learns. It turns a majority into a score, and changes no pixel's class.
        self.log_sharpness = nn.Parameter(torch.tensor(1.5))

    def choose_colours(self, counts: np.ndarray) -> np.ndarray:
        """Which cells of the cube are objects', given each one's background and object pixels (2, cells)."""
        raise NotImplementedError

    def loss(self, features: Sequence[Tensor], samples: Sequence[Any], train_cfg: Any) -> dict[str, Tensor]:
        cells = self._cells(features[0])
        labels = torch.stack([sample.gt_sem_seg.data for sample in samples])
        known = labels < self.num_classes
        is_object = labels[known] > 0
        self.class_pixels += labels[known].bincount(minlength=self.num_classes)
        self.counts += (cells[known] + is_object * LEVELS**3).bincount(minlength=2 * LEVELS**3).view(2, -1)
        if self.counts[1].any():
            self.table.copy_(torch.from_numpy(self.choose_colours(self.counts.cpu().numpy())))
        total = functional.binary_cross_entropy_with_logits(
            self._object_logits(cells)[known], is_object.float(), reduction="sum"
        )
        return {"loss_colour": total / max(len(is_object), 1)}

    def predict(self, features: Sequence[Tensor], metas: Any, test_cfg: Any) -> Tensor:
        """Logits (N, classes, H, W), background first."""
        logits = self._object_logits(self._cells(features[0]))
        pixels = self.class_pixels[1:]
        commonest = (torch.arange(self.num_classes - 1, device=pixels.device) == pixels.argmax()).float()
        commonest = commonest[:, None, None]
        return torch.cat([torch.zeros_like(logits), commonest * logits + (1 - commonest) * NEVER], dim=1)

    @staticmethod
    def _cells(rgb: Tensor) -> Tensor:
        """(N, 1, H, W): each pixel's place in the cube."""
        levels = (rgb * (LEVELS / 256)).clamp(0, LEVELS - 1).long()
        return (levels[:, :1] * LEVELS + levels[:, 1:2]) * LEVELS + levels[:, 2:]

    def _chosen(self, cells: Tensor) -> Tensor:
        return self.table[cells]

    def _object_logits(self, cells: Tensor) -> Tensor:
        share = functional.avg_pool2d(
            self._chosen(cells), self.window, 1, self.window // 2, count_include_pad=False
        )
        return self.log_sharpness.exp() * (2 * share - 1)


@MODELS.register_module()
class HSVThresholdHead(ColourHead):
    """One range each of hue, saturation and value: of all such, those with the best pixel F1."""

    def choose_colours(self, counts: np.ndarray) -> np.ndarray:
        hsv = _cube_in(cv2.COLOR_RGB2HSV) / (360, 1, 1)
        bins = tuple((hsv * HSV_BINS).astype(int).T)
        histogram = _count_by(np.ravel_multi_index(bins, HSV_BINS), counts, int(np.prod(HSV_BINS)))
        hues, saturations, values = (_ranges(size, axis == 0) for axis, size in enumerate(HSV_BINS))
        by_hue = saturations @ histogram.reshape(2, *HSV_BINS).astype(np.float32) @ values.T
        scores = _f1(hues @ by_hue.reshape(2, HSV_BINS[0], -1), float(counts[1].sum()))
        hue, saturation, value = np.unravel_index(scores.argmax(), (len(hues), len(saturations), len(values)))
        return hues[hue][bins[0]] & saturations[saturation][bins[1]] & values[value][bins[2]]


@MODELS.register_module()
class KMeansHead(ColourHead):
    """Clusters the pixels in CIELAB. The labels only say which clusters are objects, by the best pixel F1."""

    def __init__(self, num_classes: int, clusters: int = 8, window: int = 5) -> None:
        if clusters < 2:
            raise ValueError(f"K-means needs 2 clusters or more, not {clusters}")
        super().__init__(num_classes, window)
        self.clusters = clusters

    def choose_colours(self, counts: np.ndarray) -> np.ndarray:
        lab, rng = _cube_in(cv2.COLOR_RGB2Lab), np.random.default_rng(0)
        drawn = rng.choice(len(lab), CLUSTERED_PIXELS, p=counts.sum(axis=0) / counts.sum())
        with warnings.catch_warnings(action="ignore"):  # an empty cluster does no harm
            centres, _ = kmeans2(lab[drawn], min(self.clusters, len(set(drawn))), 20, minit="++", seed=rng)
        cluster_of_cell, _ = vq(lab, centres)
        pixels = _count_by(cluster_of_cell, counts, len(centres))
        # The best choice is always some number of the purest clusters.
        purest_first = np.argsort(-pixels[1] / pixels.sum(axis=0).clip(min=1), kind="stable")
        last = _f1(pixels[:, purest_first].cumsum(axis=1), pixels[1].sum()).argmax()
        return np.isin(cluster_of_cell, purest_first[: last + 1])


@MODELS.register_module()
class OtsuHead(ColourHead):
    """Otsu's threshold on red less green, found anew in each photo. The labels only name the class."""

    def choose_colours(self, counts: np.ndarray) -> np.ndarray:
        """Here the table holds each cell's redness, from 0 to `2 * LEVELS - 2`."""
        red, green, _ = np.indices((LEVELS,) * 3).reshape(3, -1)
        return red - green + LEVELS - 1

    def _chosen(self, cells: Tensor) -> Tensor:
        redness = self.table[cells]
        levels = torch.arange(2 * LEVELS - 1, device=cells.device).float()
        # From every 16th pixel, and by comparing, since ONNX has no histogram.
        shares = (redness[..., ::4, ::4].flatten(1)[..., None] == levels).float().mean(dim=1)
        below, moment = shares.cumsum(dim=1), (shares * levels).cumsum(dim=1)
        between = (moment[:, -1:] * below - moment) ** 2 / (below * (1 - below)).clamp(min=1e-6)
        return (redness > between.argmax(dim=1).float()[:, None, None, None]).float()


@MODELS.register_module()
class ColourBackbone(BaseModule):
    """Hands on the photo, RGB from 0 to 255, with its light evened out if `retinex` is set."""

    def __init__(self, retinex: bool = False) -> None:
        super().__init__()
        self.retinex = retinex

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (retinex(images) if self.retinex else images,)
