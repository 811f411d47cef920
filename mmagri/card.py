"""What checkpoints and bundles say about their model. A stored format: see docs/formats.md."""

from dataclasses import dataclass, field
from typing import Any, Literal

Output = Literal["dense", "boxes", "roi_masks", "full_masks", "semantic"]


@dataclass(frozen=True)
class Preparation:
    """How a BGR frame becomes the network's input."""

    long_side: int
    short_side: int
    """The frame is scaled, keeping its shape, to the largest size that fits both sides."""
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    """On the 0-255 scale, in the network's channel order."""
    rgb: bool
    size_divisor: int = 32
    """The input is padded with zeros, right and below, to a multiple of this."""


@dataclass(frozen=True)
class ModelCard:
    classes: tuple[str, ...]
    output: Output
    preparation: Preparation
    config: dict[str, Any]
    """The training config as plain data."""
    job: str | None = None
    """None for a model that finds instances and no targets."""
    roles: tuple[tuple[str, str], ...] = ()
    """(class, role) pairs."""
    job_settings: dict[str, Any] = field(default_factory=dict)
    renames: tuple[tuple[str, str], ...] = ()
    """(name in the label files, class) pairs."""
    drops: tuple[str, ...] = ()
    score_threshold: float = 0.5
