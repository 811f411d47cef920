"""Showing FieldNet's scene check what the training photos look like."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from mmagri.card import Preparation
from mmagri.data.samples import Sample
from mmagri.datasets.field import RandomCameraFlaws, RandomLight
from mmagri.models.detectors.fieldnet import SCENE_MAP, FieldNet
from mmagri.models.layers.novelty import TokenNovelty
from mmagri.runtime.preparation import prepare

MOST_VIEWS, MOST_VIEWS_A_PHOTO = 300, 8
VIEW_PX = 320
MOST_ZOOM = 1.4
"""A frame of another shape is scaled by about this much more or less."""
MOST_ENCODED_PHOTOS = 16


@torch.no_grad()
def fit_novelty(model: nn.Module, samples: Sequence[Sample], preparation: Preparation) -> None:
    """Fit the scene check of a model in evaluation mode, if it has one.

    The training's own views would not do: they are blurred close-ups, beside which every frame looks novel.
    """
    if not isinstance(model, FieldNet) or model.novelty is None:
        return
    device, random = model.novelty.mean.device, np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]):  # so that validating does not change what is trained on
        if isinstance(model.novelty, TokenNovelty):
            assert model.guide
            photos = _varied_photos(samples, preparation, min(MOST_ENCODED_PHOTOS, len(samples)), random)
            model.novelty.fit(model.guide.encoder(photo[:, :3].to(device)) for photo in photos)
            return
        count, means = min(MOST_VIEWS, MOST_VIEWS_A_PHOTO * len(samples)), []
        for photo in _varied_photos(samples, preparation, count, random):
            top, left = random.integers(np.maximum(np.array(photo.shape[2:]) - VIEW_PX, 0) + 1)
            view = photo[:, :, top : top + VIEW_PX, left : left + VIEW_PX]
            means.append(model.backbone(view.to(device))[SCENE_MAP].mean(dim=(2, 3)))
        model.novelty.fit(torch.cat(means))


def _varied_photos(
    samples: Sequence[Sample], preparation: Preparation, count: int, random: np.random.Generator
) -> Iterator[Tensor]:
    """Yield inputs (1, C, H, W) of the same scenes as another camera, or another day, might show them."""
    light, flaws = RandomLight(), RandomCameraFlaws(prob=0.3)
    for index in np.linspace(0, len(samples) - 1, count):
        capture = samples[round(index)].capture(preparation)
        varied = flaws.transform(light.transform({"img": capture.bgr}))["img"]
        zoom = MOST_ZOOM ** random.uniform(-1, 1)
        long_side, short_side = round(zoom * preparation.long_side), round(zoom * preparation.short_side)
        zoomed = replace(preparation, long_side=long_side, short_side=short_side)
        batch, _ = prepare(replace(capture, bgr=varied), zoomed)
        turns = int(random.integers(4) * random.integers(2))  # most stay upright
        yield torch.from_numpy(batch).rot90(turns, (2, 3))
