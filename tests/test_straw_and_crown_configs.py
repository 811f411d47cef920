"""The impurity and spraying papers' models and baselines."""

import json
import re
import shlex

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import DictAction
from mmengine.dataset import Compose
from mmengine.registry import MODELS, DefaultScope
from mmengine.runner import set_random_seed

import mmagri
from mmagri.data.classes import ClassMap
from mmagri.data.load import inspect_data
from mmagri.engine.checkpoint import read_checkpoint
from mmagri.engine.config import dicts_in, read_config
from mmagri.runtime.agreement import disagreements
from mmagri.runtime.bundle import NETWORK_FILE
from mmagri.upstream.configs import config_folder

STRAW = "impurity/mask-rcnn_x50-edge_fpn_100e_rice-straw"
CROWN = "spraying/b-mask-rcnn_r50_fpn_36e_tree-crown"
PLAIN = {
    STRAW: "impurity/mask-rcnn_r50_fpn_100e_rice-straw",
    CROWN: "spraying/mask-rcnn_r50_fpn_36e_tree-crown",
}
CLASSES = {"impurity": ("straw", "straw"), "spraying": ("round_head", "y_shape")}
SMALL_RCNN = [
    *("model.backbone.name=test_resnet", "model.backbone.pretrained=False"),
    *("model.neck.in_channels=[32,48,192,96]", "model.train_cfg.rcnn.sampler.num=16"),
    *("model.train_cfg.rpn_proposal.max_per_img=40", "model.test_cfg.rpn.max_per_img=40"),
    "model.test_cfg.rcnn.max_per_img=5",
]
SMALL_UNET = [
    "model.backbone.base_channels=4",
    *("model.decode_head.in_channels=4", "model.auxiliary_head.in_channels=8"),
]


def read(name, options=()):
    pairs = (option.split("=", 1) for option in options)
    parsed = {key: DictAction._parse_iterable(value) for key, value in pairs}
    return read_config(config_folder() / f"{name}.py", parsed)


def take_outs(name, heading="Taking a change out"):
    """The options in the table of the folder's README, a list for each change."""
    page = (config_folder() / name).with_name("README.md").read_text()
    section = page.partition(f"## {heading}")[2].partition("\n## ")[0]
    return [shlex.split(options) for options in re.findall(r"^\|.*\| `(.*=.*)` \|$", section, re.MULTILINE)]


def write_photos(folder, classes, count=4):
    """Grey noise with a slanted yellow bar and an upright orange one, in other places each time."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index in range(count):
        image, shapes = rng.integers(60, 100, (96, 96, 3), np.uint8), []
        bars = [[(4, 14), (14, 4), (44, 40), (34, 50)], [(62, 20), (80, 20), (80, 72), (62, 72)]]
        for label, bgr, bar in zip(classes, [(40, 210, 230), (30, 120, 240)], bars, strict=True):
            points = np.int32(bar + rng.integers(0, (12, 22)))
            cv2.fillPoly(image, [points], bgr)
            shapes.append({"label": label, "shape_type": "polygon", "points": (points + 0.5).tolist()})
        cv2.imwrite(str(folder / f"{index}.png"), image)
        labels = {"shapes": shapes, "imagePath": f"{index}.png", "imageWidth": 96, "imageHeight": 96}
        (folder / f"{index}.json").write_text(json.dumps(labels))


@pytest.fixture
def train(command, tmp_path):
    """Trains at the photos' own size, validates on the same photos, and returns the best figures."""

    def run(name, steps, options):
        for split in ("train", "val"):
            write_photos(tmp_path / "data" / split, CLASSES[name.partition("/")[0]])
        sizes = ["preparation.long_side=96", "preparation.short_side=96", "train_pipeline.1.scale=(96,96)"]
        schedule = [f"train_cfg.max_iters={steps}", "train_cfg.validations=1"]
        folders = ["--data", tmp_path / "data", "--work-dir", tmp_path / "run"]
        config = config_folder() / f"{name}.py"
        assert command("train", config, *folders, "--cfg-options", *sizes, *schedule, *options) == 0
        return read_checkpoint(tmp_path / "run" / "best.pth").metrics

    return run


def described(config):
    """The settings that take effect, with equal things written alike."""
    settings = config.to_dict()
    settings["model"]["rpn_head"]["anchor_generator"].setdefault("base_sizes", None)
    for key in ("num_bins", "floor_fraction"):  # RandomSampler ignores these
        settings["model"]["train_cfg"]["rcnn"]["sampler"].pop(key, None)
    return {"fit_anchors": None, **settings}


@pytest.mark.parametrize("name", PLAIN)
def test_each_change_comes_out_by_itself(name):
    assert len(take_outs(name)) == {STRAW: 5, CROWN: 3}[name]
    for options in take_outs(name):
        config = read(name, options)
        with DefaultScope.overwrite_default_scope("mmdet"), torch.device("meta"):
            assert MODELS.build(config.model).roi_head.with_mask


@pytest.mark.parametrize("name", PLAIN)
def test_the_training_settings_come_out(name):
    config = read(name, [x for row in take_outs(name, "Taking a training setting out") for x in row])
    with DefaultScope.overwrite_default_scope("mmdet"):
        steps = Compose(config.train_pipeline).transforms
    assert {step.prob for step in steps if hasattr(step, "prob")} == {0}
    assert [x.factor for x in config.param_scheduler if x.type == "PlateauLR"] == [1] * (name == STRAW)


@pytest.mark.parametrize("suffix", ["", "_cpu"])
@pytest.mark.parametrize("name", PLAIN)
def test_without_the_changes_plain_mask_rcnn_is_left(name, suffix):
    options = [option for change in take_outs(name) for option in change]
    if (name, suffix) == (STRAW, "_cpu"):
        options.append("model.rpn_head.anchor_generator.scales=[6]")
    assert described(read(name + suffix, options)) == described(read(PLAIN[name] + suffix))


@pytest.mark.parametrize("name", PLAIN)
def test_the_cpu_config_has_the_same_changes(name):
    def parts(config):
        return [part.get("type") for part in dicts_in(config.model) if "num_groups" not in part]

    full, narrow = read(name), read(f"{name}_cpu")
    assert parts(narrow) == parts(full)
    assert narrow.model.backbone.name == full.model.backbone.name
    assert narrow.get("fit_anchors") == full.get("fit_anchors")


def test_the_straw_anchors_are_the_papers_nine_on_every_level():
    with DefaultScope.overwrite_default_scope("mmdet"):
        levels = MODELS.build(read(STRAW).model.rpn_head).prior_generator.base_anchors
    expected = [(side * k, side / k) for k in (3**0.5, 1, 3**-0.5) for side in (64, 128, 256)]
    np.testing.assert_allclose([boxes[:, 2:] - boxes[:, :2] for boxes in levels], [expected] * 5, rtol=1e-5)


def test_masks_and_boxes_turn_with_the_photo(tmp_path):
    write_photos(tmp_path / "train", CLASSES["impurity"], count=1)
    (sample,) = inspect_data(tmp_path, ClassMap()).splits["train"]
    set_random_seed(0)
    with DefaultScope.overwrite_default_scope("mmdet"):
        pipeline = Compose(read(STRAW, ["train_pipeline.6.prob=1"]).train_pipeline)
    for _ in range(4):
        packed = pipeline({"sample": sample, "classes": ("straw",)})
        labels, (blue, _, red) = packed["data_samples"].gt_instances, packed["inputs"].int().numpy()
        labelled, coloured = labels.masks.masks.any(axis=0), red - blue > 100
        assert (labelled & coloured).sum() > 0.85 * (labelled | coloured).sum()
        for mask, box in zip(labels.masks.masks, labels.bboxes.tensor.tolist(), strict=True):
            rows, columns = np.nonzero(mask)
            assert box == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize(
    ("name", "options", "output"),
    [
        (STRAW, SMALL_RCNN, "roi_masks"),
        ("spraying/faster-rcnn_r50_fpn_36e_tree-crown", SMALL_RCNN, "boxes"),
        ("impurity/unet_s5-d16_100e_rice-straw", SMALL_UNET, "semantic"),
        pytest.param(PLAIN[STRAW], SMALL_RCNN, "roi_masks", marks=pytest.mark.slow),
        pytest.param(PLAIN[CROWN], SMALL_RCNN, "roi_masks", marks=pytest.mark.slow),
        pytest.param("spraying/unet_s5-d16_36e_tree-crown", SMALL_UNET, "semantic", marks=pytest.mark.slow),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_takes_a_step_and_predicts(name, options, output, train, tmp_path):
    figures = train(name, 1, options)
    assert {"impurity": "rate/error", "spraying": "spray/covered"}[name.partition("/")[0]] in figures
    assert read_checkpoint(tmp_path / "run" / "last.pth").optimiser
    model = mmagri.load(tmp_path / "run" / "best.pth")
    assert model.card.output == output
    assert model(cv2.imread(str(tmp_path / "data" / "val" / "0.png"))).summary


@pytest.mark.parametrize(
    "name", ["impurity/retinex-hsv_fitted_rice-straw", "spraying/kmeans_fitted_tree-crown"]
)
def test_a_colour_baseline_finds_coloured_bars(name, train, command, tmp_path):
    assert train(name, 1, [])["pixel/f1"] > 0.9
    run, out = tmp_path / "run", tmp_path / "scores"
    assert command("test", run / "best.pth", "--data", tmp_path / "data", "--out", out) == 0
    assert len(mmagri.load(run / "best.pth")(cv2.imread(str(tmp_path / "data/val/0.png"))).instances) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", PLAIN)
def test_the_papers_model_overfits_and_its_bundle_agrees(name, train, command, tmp_path):
    onnx = pytest.importorskip("onnx", reason="needs the export extra")
    options = [*SMALL_RCNN, "optim_wrapper.optimizer.lr=0.002"]
    if name == STRAW:
        options += ["train_pipeline.2.prob=0", "train_pipeline.6.prob=0"]
    figures = train(f"{name}_cpu", 120, options)
    assert figures["mask/ap50"] > 0.9 and figures["pixel/f1"] > 0.85

    checkpoint, bundle = tmp_path / "run" / "best.pth", tmp_path / "bundle"
    assert command("export", checkpoint, "--out", bundle) == 0
    nodes = onnx.load(bundle / NETWORK_FILE).graph.node
    assert {node.domain for node in nodes} == {""}
    operators = {node.op_type for node in nodes} & {"Loop", "RoiAlign"}
    assert operators == ({"Loop"} if name == STRAW else {"RoiAlign"})
    original, exported = mmagri.load(checkpoint), mmagri.load(bundle)
    for path in (tmp_path / "data" / "val").glob("*.png"):
        expected = original(photo := cv2.imread(str(path)))
        assert len(expected.targets) >= 2
        assert disagreements(expected, exported(photo), original.score_threshold) == []
