"""How unlike the training photos a frame is: the distance of its mean features from those of training.

`forward` takes maps (B, C, H, W), and gives one distance for each image.
"""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.01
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
        """Learn from a training batch. Frozen tokens are the same in training as on a robot."""
        self.steps += 1
        share = (1 / self.steps).clamp(min=_MOMENTUM)
        self.mean.lerp_(features.float().mean(dim=(0, 2, 3)), share)
        self.mean_square.lerp_(features.float().square().mean(dim=(0, 2, 3)), share)

    def forward(self, features: Tensor) -> Tensor:
        variance = self.mean_square - self.mean**2
        variance = variance + _SHRINKAGE * variance.mean() + 1e-12
        return ((features.mean(dim=(2, 3)) - self.mean) ** 2 / variance).mean(dim=1).sqrt()


class MahalanobisNovelty(nn.Module):
    """For a small network's early features, which all follow the light, so that their covariance matters."""

    mean: Tensor
    precision: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("precision", torch.eye(channels))

    def fit(self, means: Tensor) -> None:
        """Learn from the mean features (views, C) of training views, taken in evaluation mode.

        In training mode, batch normalisation takes out the very statistics that tell scenes apart.
        """
        covariance = torch.cov(means.T.double())
        variance = covariance.diagonal()
        self.mean.copy_(means.mean(dim=0))
        floor = _SHRINKAGE * (variance + _SHRINKAGE * variance.mean()) + 1e-12
        self.precision.copy_(torch.linalg.inv(covariance + torch.diag(floor)))

    def forward(self, features: Tensor) -> Tensor:
        offsets = features.mean(dim=(2, 3)) - self.mean
        return ((offsets @ self.precision) * offsets).mean(dim=1).clamp(min=0).sqrt()
