"""How unlike the training photos a frame is: the distance of its mean features from those of training.

`forward` takes maps (B, C, H, W), and gives one distance for each image.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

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

    def fit(self, photos: Iterable[Tensor]) -> None:
        """Learn from the tokens of whole training photos."""
        self.steps.zero_()
        for tokens in photos:
            self.steps += 1
            self.mean.lerp_(tokens.mean(dim=(0, 2, 3)), 1 / self.steps)
            self.mean_square.lerp_(tokens.square().mean(dim=(0, 2, 3)), 1 / self.steps)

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
