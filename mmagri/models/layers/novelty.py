"""How unlike the training photos a frame is."""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.01


class Novelty(nn.Module):
    """The distance of a map's mean from that of the training views, in standard deviations per channel."""

    mean: Tensor
    mean_square: Tensor
    steps: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("mean_square", torch.ones(channels))
        self.register_buffer("steps", torch.zeros(()))

    @torch.no_grad()
    def observe(self, features: Tensor) -> None:
        """Learn from the maps (B, C, H, W) of one batch. Older batches fade, since the backbone changes."""
        self.steps += 1
        share = (1 / self.steps).clamp(min=_MOMENTUM)
        self.mean.lerp_(features.float().mean(dim=(0, 2, 3)), share)
        self.mean_square.lerp_(features.float().square().mean(dim=(0, 2, 3)), share)

    def forward(self, features: Tensor) -> Tensor:
        """Return one distance for each image."""
        variance = self.mean_square - self.mean**2
        # A channel that was silent in training would otherwise outweigh all the others.
        variance = variance + 0.01 * variance.mean() + 1e-12
        return ((features.mean(dim=(2, 3)) - self.mean) ** 2 / variance).mean(dim=1).sqrt()
