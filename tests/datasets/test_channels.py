"""Every photo here has a depth that follows from its colour, so a plane that strays from the colour shows."""

import pickle

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS, MODELS, TRANSFORMS, DefaultScope

from mmagri.card import Preparation
from mmagri.data.samples import Label, Sample
from mmagri.datasets.labelled import LabelledDataset
from mmagri.engine.channel_pipelines import carry_channels
from mmagri.errors import InputError
from mmagri.runtime.preparation import prepare

SETTINGS = Preparation(
    64, 64, (120, 110, 100), (60, 55, 50), True, 1, ("rgb", "depth", "ir"), None, (1.0, 0.5), (5.0, 4.0)
)
LOAD, PACK = dict(type="LoadSample", with_mask=False), dict(type="PackDetInputs")
BLUES = np.arange(10, 250, 10)
NO_READING = -3


def write_sample(folder, seed, size_wh, block_px):
    random = np.random.default_rng(seed)
    blocks = random.choice(BLUES, (size_wh[1] // block_px, size_wh[0] // block_px))
    blue = blocks.repeat(block_px, 0).repeat(block_px, 1)
    depth_mm = np.where(blue % 40, 300 + 10 * blue, 0)
    for name, values in (("", np.dstack([blue, 255 - blue, blue * 0 + 255]).astype(np.uint8)),
                         ("depth", depth_mm.astype(np.uint16)), ("ir", blue.astype(np.uint16))):  # fmt: skip
        (folder / name).mkdir(exist_ok=True)
        cv2.imwrite(str(folder / name / f"{seed}.png"), values)
    return Sample(str(seed), folder / f"{seed}.png", size_wh, (Label("fruit", (8, 6, 46, 34)),))


def dataset_of(samples, pipeline, outer=()):
    config = Config(
        dict(model={}, train_dataloader=dict(pipeline=list(outer), dataset=dict(pipeline=pipeline)))
    )
    carry_channels(config, SETTINGS)
    loader = config.train_dataloader
    dataset = LabelledDataset(samples, metainfo={"classes": ["fruit"]}, pipeline=loader.dataset.pipeline)
    return DATASETS.build(dict(type="MultiImageMixDataset", dataset=dataset, pipeline=loader.pipeline))


@pytest.fixture(autouse=True)
def seeded_in_mmdet():
    np.random.seed(0)  # noqa: NPY002
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmdet"):
        yield


@pytest.fixture
def samples(tmp_path):
    return [write_sample(tmp_path, seed, (96, 72) if seed % 2 else (72, 96), 24) for seed in range(6)]


FLIP = dict(type="RandomFlip", prob=0.9, direction=["horizontal", "vertical"])
RESIZE = dict(type="RandomResize", scale=(96, 96), ratio_range=(0.6, 1.7), keep_ratio=True)
FIELD_VIEW = [dict(type="LoadIdMap", long_side=80, short_side=80), dict(type="RandomView", size_wh=(96, 96))]


@pytest.mark.parametrize(
    ("pipeline", "outer"),
    [
        (
            [LOAD, RESIZE, FLIP, dict(type="RandomCrop", crop_size=(50, 50), allow_negative_crop=True), PACK],
            [],
        ),
        ([LOAD, dict(type="Expand", prob=1, ratio_range=(1, 2)), dict(type="MinIoURandomCrop"), PACK], []),
        ([LOAD, dict(type="Rotate"), dict(type="TranslateX"), dict(type="Pad", size=(128, 128)), PACK], []),
        ([LOAD, dict(type="RandomChoice", transforms=[[FLIP], [RESIZE, FLIP]]), PACK], []),
        ([LOAD, dict(type="CachedMosaic", img_scale=(80, 80), max_cached_images=5), FLIP, PACK], []),
        (
            [LOAD],
            [dict(type="Mosaic", img_scale=(80, 80)), dict(type="RandomAffine"), dict(type="MixUp"), PACK],
        ),
        ([*FIELD_VIEW, dict(type="PackBoxTargets")], []),
    ],
    ids=["crop", "expand", "turn", "choice", "cached mosaic", "mosaic", "field view"],
)
def test_geometry_moves_all_channels_together_and_blends_none(samples, pipeline, outer):
    dataset = pickle.loads(pickle.dumps(dataset_of(samples, pipeline, outer)))  # as a spawned worker gets it
    depth_of = {x: (1 / (0.3 + 0.01 * x) - 1) / 0.5 if x % 40 else NO_READING for x in BLUES}
    for index in [*range(6)] * 2:
        red, _, blue, depth, ir = dataset[index]["inputs"].numpy()
        red, blue = np.rint(red * 60 + 120), np.rint(blue * 50 + 100).astype(np.uint8)
        flat = cv2.dilate(blue, np.ones((5, 5))) == cv2.erode(blue, np.ones((5, 5)))
        flat[:3] = flat[-3:] = flat[:, :3] = flat[:, -3:] = False
        photo, padding = flat & (red == 255), flat & (red < 130)
        assert photo.sum() > 100
        np.testing.assert_allclose(depth[photo], [depth_of[x] for x in blue[photo]], atol=1e-4)
        np.testing.assert_allclose(ir[photo], (np.sqrt(blue[photo], dtype=float) - 5) / 4, atol=1e-4)
        assert not depth[padding].any() and not ir[padding].any()
        assert np.abs(np.unique(depth)[:, None] - [0, *depth_of.values()]).min(axis=1).max() < 1e-4


@pytest.mark.parametrize("step", ["PhotoMetricDistortion", "YOLOXHSVRandomAug", "RandomLight", "Contrast"])
def test_colour_augmentation_touches_colour_only(samples, step):
    plain, changed = (
        dataset_of(samples, [LOAD, *more, PACK])[0]["inputs"] for more in ([], [dict(type=step)] * 4)
    )
    assert torch.equal(plain[3:], changed[3:]) and not torch.equal(plain[:3], changed[:3])


@pytest.mark.parametrize("size_wh", [(128, 96), (100, 75), (48, 36)])
@pytest.mark.parametrize("loader", ["LoadSample", "LoadIdMap"])
def test_training_and_a_robot_get_the_same_tensor(tmp_path, size_wh, loader):
    sample = write_sample(tmp_path, 0, size_wh, block_px=1)
    pipeline = [LOAD, dict(type="Resize", scale=(64, 64), keep_ratio=True), PACK]
    if loader == "LoadIdMap":
        pipeline = [dict(type=loader, long_side=64, short_side=64), dict(type="PackBoxTargets")]
    batch = pseudo_collate([dataset_of([sample], pipeline)[0]])
    trained_on = MODELS.build(dict(type="ImgDataPreprocessor"))(batch, training=True)["inputs"]
    np.testing.assert_array_equal(trained_on, prepare(sample.capture(SETTINGS), SETTINGS)[0])


def test_an_unknown_step_is_refused_until_it_says_what_it_does(samples, monkeypatch):
    class SwapAxes:
        def __call__(self, results):
            return results | {"img": results["img"].swapaxes(0, 1)}

    monkeypatch.setitem(TRANSFORMS.module_dict, "SwapAxes", SwapAxes)
    pipeline = [LOAD, dict(type="SwapAxes"), PACK]
    with pytest.raises(InputError, match="how the training step SwapAxes moves"):
        dataset_of(samples, pipeline)
    SwapAxes.needs_tracing = True
    plain = dataset_of(samples, [LOAD, PACK])[0]["inputs"]
    assert torch.equal(dataset_of(samples, pipeline)[0]["inputs"], plain.transpose(1, 2))
