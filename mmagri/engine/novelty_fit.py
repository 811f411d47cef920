"""Showing the light model's scene check what the training photos look like."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from mmagri.card import Preparation
from mmagri.data.samples import Sample
from mmagri.datasets.field import RandomLight
from mmagri.models.detectors.fieldnet import SCENE_MAP, FieldNet
from mmagri.models.layers.novelty import MahalanobisNovelty
from mmagri.runtime.preparation import prepare

MOST_VIEWS, MOST_VIEWS_A_PHOTO = 200, 4
VIEW_PX = 320


@torch.no_grad()
def fit_novelty(model: nn.Module, samples: Sequence[Sample], preparation: Preparation) -> None:
    """Fit a model in evaluation mode to relit and turned crops, if it has a check that needs that.

    The training's own views would not do: warping blurs them, so that every sharp frame looks novel.
    """
    if not (isinstance(model, FieldNet) and isinstance(model.novelty, MahalanobisNovelty)):
        return
    random, light, means = np.random.default_rng(0), RandomLight(), []
    count = min(MOST_VIEWS, MOST_VIEWS_A_PHOTO * len(samples))
    with torch.random.fork_rng(devices=[]):  # so that validating does not change what is trained on
        for index in np.linspace(0, len(samples) - 1, count):
            capture = samples[round(index)].capture(preparation)
            batch, _ = prepare(
                replace(capture, bgr=light.transform({"img": capture.bgr})["img"]), preparation
            )
            top, left = random.integers(np.maximum(np.array(batch.shape[2:]) - VIEW_PX, 0) + 1)
            crop = torch.from_numpy(batch[:, :, top : top + VIEW_PX, left : left + VIEW_PX])
            turns = int(random.integers(4) * random.integers(2))  # most stay upright
            turned = crop.rot90(turns, (2, 3)).to(model.novelty.mean.device)
            means.append(model.backbone(turned)[SCENE_MAP].mean(dim=(2, 3)))
    model.novelty.fit(torch.cat(means))
