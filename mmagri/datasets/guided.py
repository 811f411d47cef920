"""Training views that bring their frozen transformer's tokens with them.

The transformer costs thirty times as much as the rest of a step. So each photo is encoded in a few poses,
once, and a view is cut from one of those together with its tokens.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.registry import TRANSFORMS
from torch.nn import functional

from mmagri.datasets.field import RandomView, generator
from mmagri.models.backbones.guide import TOKEN_PX


@dataclass(frozen=True)
class Encoding:
    path: Path
    """A NumPy file of float16 tokens (rows, columns, channels)."""
    pose: np.ndarray
    """(2, 3): from the pixels of the photo, at the size that the model sees, to those that were encoded."""


@TRANSFORMS.register_module()
class GuidedView(RandomView):
    """A `RandomView` of one of the photo's encoded poses, with its `tokens` (C, H/16, W/16).

    Keep `max_degrees` small: tokens tell which way a stalk runs, and turning the map does not turn that.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.encodings: dict[str, list[Encoding]] = {}
        """By the sample's name. `GuideHook` fills it."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:  # type: ignore[override]
        encodings = self.encodings.get(results["name"])
        if not encodings:
            return None  # the dataset then draws another photo
        encoding = encodings[generator().integers(len(encodings))]
        view = self.cut_view(results, encoding.pose[:, :2])
        to_encoded = encoding.pose @ np.vstack([cv2.invertAffineTransform(view["warp"]), (0, 0, 1)])
        return view | {"tokens": sample_tokens(np.load(encoding.path), to_encoded, self.size_wh)}


def sample_tokens(tokens: np.ndarray, to_encoded: np.ndarray, size_wh: tuple[int, ...]) -> torch.Tensor:
    """Interpolate `tokens` (rows, columns, C) at the cells of a view. `to_encoded` (2, 3) maps its pixels."""
    columns, rows = (np.arange(TOKEN_PX / 2, side, TOKEN_PX) - 0.5 for side in size_wh)
    centres_xy = np.stack(np.meshgrid(columns, rows), axis=-1) @ to_encoded[:, :2].T + to_encoded[:, 2]
    grid = (centres_xy + 0.5) / (TOKEN_PX * np.array(tokens.shape[1::-1])) * 2 - 1
    whole = torch.from_numpy(tokens).permute(2, 0, 1)[None].float()
    grid_tensor = torch.from_numpy(grid).float()[None]
    return functional.grid_sample(whole, grid_tensor, padding_mode="border", align_corners=False)[0]
