import mmagri.datasets
import mmagri.models  # noqa: F401

# isort: split
import numpy as np
import pytest
import torch
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import BitmapMasks
from mmengine import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, DefaultScope
from mmengine.runner import set_random_seed

from mmagri.upstream.configs import config_folder


@pytest.fixture(autouse=True)
def seeded_in_mmdets_scope():
    set_random_seed(0)
    with DefaultScope.overwrite_default_scope("mmdet"):
        yield


def read(backbone, suffix):
    return Config.fromfile(
        config_folder() / f"pruning/mask-rcnn_{backbone}_fpn_200e_tomato-branch{suffix}.py"
    )


def augmented(config, branches=1):
    """A white diagonal branch from corner to corner, which any shift or crop cuts."""
    rows, columns = np.indices((704, 960))
    mask = (abs(rows - columns * 704 / 960) < 20).astype(np.uint8)
    loaded = {
        "img": np.dstack([mask * 255 * branches] * 3),
        "img_shape": mask.shape,
        "gt_bboxes": HorizontalBoxes(torch.tensor([[0.0, 0, 960, 704]])[:branches]),
        "gt_bboxes_labels": np.zeros(branches, np.int64),
        "gt_ignore_flags": np.zeros(branches, bool),
        "gt_masks": BitmapMasks([mask] * branches, 704, 960),
    }
    return Compose(config.train_pipeline[1:])(loaded)


@pytest.mark.parametrize("suffix", ["", "_cpu"])
def test_rows_differ_only_as_the_papers_do(suffix):
    resnet, mobile, eca = (read(backbone, suffix) for backbone in ("r50", "mnv3", "mnv3-eca"))
    assert eca.model.neck.pop("eca_levels") == (1, 2)
    eca.model.neck.type = "FPN"
    assert eca.to_dict() == mobile.to_dict()
    mobile.model.backbone.name = "resnet50.a1_in1k"
    mobile.model.neck.in_channels = [256, 512, 1024, 2048]
    assert mobile.to_dict() == resnet.to_dict()


@pytest.mark.parametrize("suffix", ["", "_cpu"])
def test_masks_and_boxes_move_with_the_photo(suffix):
    config = read("r50", suffix)
    for _ in range(8):
        packed = augmented(config)
        labels = packed["data_samples"].gt_instances
        mask, bright = labels.masks.masks[0] > 0, packed["inputs"][0].numpy() > 200
        assert (mask & bright).sum() > 0.85 * (mask | bright).sum()
        rows, columns = np.nonzero(mask)
        assert labels.bboxes.tensor.tolist() == [
            [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        ]
        assert len(augmented(config, branches=0)["data_samples"].gt_instances) == 0


def test_a_step_reaches_the_attention_and_the_backbone():
    config = read("mnv3-eca", "_cpu")
    config.model.backbone.pretrained = False
    model = MODELS.build(config.model)
    watched = [*model.neck.attention.parameters(), next(model.backbone.parameters())]
    before = [weight.clone() for weight in watched]
    config.optim_wrapper.optimizer.weight_decay = 0
    losses = model.train_step(
        pseudo_collate([augmented(config)]), build_optim_wrapper(model, config.optim_wrapper)
    )
    assert losses["loss"].isfinite() and losses["loss_mask"] > 0
    assert [torch.equal(old, new) for old, new in zip(before, watched, strict=True)] == [False] * 3
