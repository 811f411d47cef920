"""Multi-scale Retinex with colour restoration, MSRCR (Jobson et al., 1997)."""

import torch
from torch import Tensor
from torch.nn import functional

SIGMAS_PX = (15, 80, 250)
RESTORATION = 125
RANGE_DEVIATIONS = 2
MIN_DEVIATION = 0.01
# The surrounds are smooth, so they are computed on cells of this size.
CELL_PX = 4


def _blur_matrix(length: int, sigma: float, device: torch.device) -> Tensor:
    """(length, length). Each row sums to 1, so the picture's border does not darken."""
    positions = torch.arange(length, device=device).float()
    return (-0.5 * ((positions[:, None] - positions) / sigma) ** 2).clamp(min=-50).softmax(dim=1)


def retinex(images: Tensor) -> Tensor:
    """Even out the light in float `images` (N, 3, H, W), from and to the scale 0-255, in any channel order.

    Each image's mean becomes mid-grey, and two standard deviations from it become black and white.
    """
    light = images.clamp(min=0) + 1
    cells = functional.avg_pool2d(light, CELL_PX, ceil_mode=True, count_include_pad=False)
    surround = torch.zeros_like(cells)
    for sigma in SIGMAS_PX:
        down, across = (_blur_matrix(side, sigma / CELL_PX, images.device) for side in cells.shape[2:])
        surround = surround + (down @ cells @ across.T).log() / len(SIGMAS_PX)
    reflectance = light.log() - functional.interpolate(surround, images.shape[2:], mode="bilinear")
    restored = reflectance * (RESTORATION * light / light.sum(dim=1, keepdim=True)).log()
    centred = restored - restored.mean(dim=(1, 2, 3), keepdim=True)
    deviation = (centred * centred).mean(dim=(1, 2, 3), keepdim=True).sqrt().clamp(min=MIN_DEVIATION)
    return (127.5 * (1 + centred / (RANGE_DEVIATIONS * deviation))).clamp(0, 255)
