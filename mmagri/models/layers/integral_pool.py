"""RoI pooling by exact integration (Jiang et al., 2018: Precise RoI Pooling), as two matrix products."""

import mmagri.upstream  # noqa: F401

# isort: split
from collections.abc import Sequence

import torch
from mmdet.models import SingleRoIExtractor
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn.modules.utils import _pair

MIN_BIN_CELLS = 1e-3
# The first product holds a band of the whole map for each bin row, so RoIs go through it in lots.
ROIS_PER_LOT = 128


def _bin_weights(starts: Tensor, ends: Tensor, bins: int, length: int) -> Tensor:
    """(K, bins, length): each cell's share in the mean, over each bin, of the interpolated cells.

    Cell i is at position i. Linear interpolation is a sum of ramps, one from each cell to the next, and a
    ramp's mean has a closed form.
    """
    width = ((ends - starts) / bins).clamp(min=MIN_BIN_CELLS)[:, None, None]
    cells = torch.arange(length + 1, device=starts.device) - 1
    first = starts[:, None, None] + width * torch.arange(bins, device=starts.device)[:, None] - cells
    last = first + width
    low, high = first.clamp(0, 1), last.clamp(0, 1)
    # Dividing by the rounded `last - first` makes a ramp that is already at 1 come out as exactly 1.
    ramps = ((high - low) * (high + low) / 2 + (last.clamp(min=1) - first.clamp(min=1))) / (last - first)
    # The outermost cells keep their value beyond their centres.
    ramps = torch.where(cells < 0, torch.ones_like(ramps), ramps) * (cells < length - 1).to(ramps.dtype)
    return ramps[..., :-1] - ramps[..., 1:]


class IntegralRoIPool(nn.Module):
    """Each bin is the mean of the bilinearly interpolated map over it: RoIAlign with endless samples."""

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = _pair(output_size)
        self.spatial_scale = spatial_scale

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        """(K, C, h, w) from `features` (N, C, H, W) and `rois` (K, 5: image, x1, y1, x2, y2)."""
        if torch.jit.is_tracing():  # one image, and a number of RoIs that the trace must not fix
            return self._pool(features[0], rois)
        pooled = features.new_zeros(len(rois), features.shape[1], *self.output_size)
        for index, image in enumerate(features):
            for lot in (rois[:, 0] == index).nonzero()[:, 0].split(ROIS_PER_LOT):
                pooled[lot] = self._pool(image, rois[lot]).to(pooled.dtype)
        return pooled

    def _pool(self, image: Tensor, rois: Tensor) -> Tensor:
        (rows, columns), (channels, height, width), count = self.output_size, image.shape, rois.shape[0]
        # Half precision cannot place a bin's edge.
        boxes = rois[:, 1:].to(torch.promote_types(rois.dtype, torch.float32)) * self.spatial_scale - 0.5
        down = _bin_weights(boxes[:, 1], boxes[:, 3], rows, height).to(image.dtype)
        across = _bin_weights(boxes[:, 0], boxes[:, 2], columns, width).to(image.dtype)
        bands = down.flatten(0, 1) @ image.transpose(0, 1).flatten(1)
        bins = bands.reshape(count, rows * channels, width) @ across.transpose(1, 2)
        return bins.reshape(count, rows, channels, columns).transpose(1, 2)


@MODELS.register_module()
class IntegralRoIExtractor(SingleRoIExtractor):
    """Pools by integration. Of `roi_layer` it reads only `output_size`, so `type` alone switches it on."""

    def build_roi_layers(self, layer_cfg: dict, featmap_strides: Sequence[int]) -> nn.ModuleList:
        return nn.ModuleList(
            IntegralRoIPool(layer_cfg["output_size"], 1 / stride) for stride in featmap_strides
        )
