"""How unlike the training photos a frame is: the distance of its mean features from those of training.

`observe` takes the maps (B, C, H, W) of a training batch, and `forward` gives one distance for each image.
"""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.01
"""Older batches fade, since a backbone's features change as it learns."""
_SHRINKAGE = 0.01
"""Without it, a channel that was silent in training would outweigh all the others."""


class TokenNovelty(nn.Module):
    """In standard deviations of each channel. That is enough for a self-supervised transformer's tokens."""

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
        share = _count_step(self.steps)
        self.mean.lerp_(features.float().mean(dim=(0, 2, 3)), share)
        self.mean_square.lerp_(features.float().square().mean(dim=(0, 2, 3)), share)

    def forward(self, features: Tensor) -> Tensor:
        variance = self.mean_square - self.mean**2
        variance = variance + _SHRINKAGE * variance.mean() + 1e-12
        return ((features.mean(dim=(2, 3)) - self.mean) ** 2 / variance).mean(dim=1).sqrt()


class MahalanobisNovelty(nn.Module):
    """For a small network's early features, which all follow the light, so that their covariance matters."""

    mean: Tensor
    covariance: Tensor
    precision: Tensor
    steps: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("covariance", torch.eye(channels))
        self.register_buffer("precision", torch.eye(channels))
        self.register_buffer("steps", torch.zeros(()))

    @torch.no_grad()
    def observe(self, features: Tensor) -> None:
        share = _count_step(self.steps)
        means = features.double().mean(dim=(2, 3))  # mixed precision leaves doubles alone
        self.mean.lerp_(means.mean(dim=0).float(), share)
        offsets = means - self.mean
        self.covariance.lerp_((offsets.T @ offsets).float() / len(offsets), share)
        floor = _SHRINKAGE * self.covariance.diagonal().mean() + 1e-12
        # `inv_ex` does not raise on a diverged run, which the training loop reports itself.
        self.precision.copy_(torch.linalg.inv_ex(self.covariance + torch.diag(floor.expand_as(self.mean)))[0])

    def forward(self, features: Tensor) -> Tensor:
        offsets = features.mean(dim=(2, 3)) - self.mean
        return ((offsets @ self.precision) * offsets).mean(dim=1).clamp(min=0).sqrt()


def _count_step(steps: Tensor) -> Tensor:
    """Return the weight of the new batch in a running mean."""
    steps += 1
    return (1 / steps).clamp(min=_MOMENTUM)
