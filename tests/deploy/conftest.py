"""Small random-weight models of each kind, and shipped configs that have learnt a toy garden."""

import copy
import json
from functools import cache

import cv2
import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.registry import MODELS, DefaultScope

import mmagri.models  # noqa: F401
from mmagri.apis.train import TrainingRequest, train_model
from mmagri.data.classes import ClassMap
from mmagri.engine.config import is_semantic, read_config
from mmagri.upstream.configs import config_folder

NARROW_RESNET = dict(depth=18, base_channels=4, stem_channels=4, init_cfg=None)
TWO_STAGE = {
    "backbone": NARROW_RESNET,
    "neck": dict(in_channels=[4, 8, 16, 32], out_channels=8),
    "rpn_head": dict(in_channels=8, feat_channels=8),
    "roi_head.bbox_roi_extractor.out_channels": 8,
    "roi_head.bbox_head": dict(in_channels=8, fc_out_channels=16, num_classes=2),
    "test_cfg.rpn": dict(nms_pre=40, max_per_img=60),
    "test_cfg.rcnn": dict(score_thr=0.3, max_per_img=50),
}
MASK_HEAD = {
    "roi_head.mask_roi_extractor.out_channels": 8,
    "roi_head.mask_head": dict(in_channels=8, conv_out_channels=8, num_convs=1, num_classes=2),
}
RTMDET_INS = {
    "backbone": dict(deepen_factor=0.1, widen_factor=0.125, init_cfg=None),
    "neck": dict(in_channels=[32, 64, 128], out_channels=16, num_csp_blocks=1),
    "bbox_head": dict(in_channels=16, feat_channels=16, num_classes=2),
    "test_cfg.max_per_img": 5,
}
RETINANET = {
    "backbone": NARROW_RESNET,
    "neck": dict(in_channels=[4, 8, 16, 32], out_channels=8),
    "bbox_head": dict(in_channels=8, feat_channels=8, stacked_convs=1, num_classes=2),
    "test_cfg.max_per_img": 10,
}
FCOS = RETINANET | {"bbox_head.norm_cfg.type": "BN", "bbox_head.norm_on_bbox": True}
PSPNET = {
    "backbone": dict(depth=18, base_channels=4, stem_channels=4),
    "decode_head": dict(in_channels=32, channels=8, num_classes=3),
    "auxiliary_head": None,
    "pretrained": None,
}
PAPER = {
    "backbone.name": "mobilenetv3_small_050",
    "neck.in_channels": [8, 16, 24, 288],
    "roi_head.bbox_head.num_classes": 2,
    "test_cfg.rcnn.max_per_img": 10,
}
YOLO = {"bbox_head.num_classes": 2, "test_cfg": dict(conf_thr=0.5, score_thr=0.4, nms_pre=30, max_per_img=20)}
MISH = {"backbone.act_cfg": None}
YOLOX = {
    "backbone": dict(deepen_factor=0.1, widen_factor=0.125),
    "neck": dict(in_channels=[32, 64, 128], out_channels=16),
    "bbox_head": dict(in_channels=16, feat_channels=16, num_classes=2),
    "test_cfg.score_thr": 0.297,
}
RECIPES = {
    "yolox": ("mmagri", "picking/yolox_s_1000e_truss.py", YOLOX),
    "dc-yolov4": ("mmagri", "picking/dc-yolov4_cspd53-dw_1000e_truss_cpu.py", YOLO | MISH),
    "icnet": ("mmagri", "picking/icnet_mnv2_500e_stem_cpu.py", {}),
    "faster-rcnn": ("mmdet", "_base_/models/faster-rcnn_r50_fpn.py", TWO_STAGE),
    "mask-rcnn": ("mmdet", "_base_/models/mask-rcnn_r50_fpn.py", TWO_STAGE | MASK_HEAD),
    "paper": ("mmagri", "pruning/mask-rcnn_mnv3-eca_fpn_200e_tomato-branch_cpu.py", PAPER),
    "retinanet": ("mmdet", "_base_/models/retinanet_r50_fpn.py", RETINANET),
    "rtmdet-ins": ("mmdet", "rtmdet/rtmdet-ins_l_8xb32-300e_coco.py", RTMDET_INS),
    "fcos": ("mmdet", "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py", FCOS),
    "fieldnet": ("mmagri", "_base_/models/fieldnet.py", {"backbone.name": "mobilenetv3_small_050"}),
    "pspnet": ("mmseg", "_base_/models/pspnet_r50-d8.py", PSPNET),
}


@pytest.fixture(scope="session")
def small_model():
    def build(name, changes=None):
        scope, file, narrowing = RECIPES[name]
        config = Config(Config.fromfile(config_folder(scope) / file).model)
        config.merge_from_dict(copy.deepcopy(narrowing))
        config.merge_from_dict(changes or {})
        torch.manual_seed(0)
        with DefaultScope.overwrite_default_scope("mmseg" if "decode_head" in config else "mmdet"):
            model = MODELS.build(config._cfg_dict).eval()
        return spread_weights(model)

    return build


def spread_weights(model):
    """Tied scores have no defined order, so spread them out, on a blank input too."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.SyncBatchNorm):
            torch.nn.init.normal_(layer.bias, std=0.3)
    return model


@pytest.fixture(scope="session")
def spread():
    return spread_weights


GARDEN_CLASSES = {
    "pruning": ("main_stem", "lateral"),
    "picking": ("truss", "peduncle"),
    "truss": ("truss",),
    "stem": ("peduncle",),
    "impurity": ("lateral",),
    "spraying": ("truss",),
    "fruit": ("truss",),
}


def write_garden(folder, seed, size_wh):
    """A stem with a lateral, and a red truss under its peduncle; with labels, depth and infrared."""
    random = np.random.default_rng(seed)
    width, height = size_wh
    x, y, truss_x, truss_y = random.integers(-6, 6, 4) + np.int32([20, 0.7 * height, width - 30, 50])
    image, depth_mm = random.integers(180, 220, (height, width, 3), np.uint8), np.full((height, width), 1500)
    shapes = []
    for label, bgr, box in (
        ("main_stem", (30, 60, 120), (x - 8, 0, x + 8, height)),
        ("lateral", (30, 160, 30), (x + 8, y + 4, x + 58, y + 12)),
        ("truss", (30, 30, 200), (truss_x - 18, truss_y, truss_x + 18, truss_y + 40)),
        ("peduncle", (60, 20, 20), (truss_x - 3, truss_y - 38, truss_x + 3, truss_y)),
    ):
        x1, y1, x2, y2 = map(int, box)
        image[y1:y2, x1:x2], depth_mm[y1:y2, x1:x2] = bgr, 500
        shapes.append({"label": label, "points": [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]})
    for name, pixels in ((".", image), ("depth", np.uint16(depth_mm)), ("ir", np.uint16(6e5 // depth_mm))):
        (folder / name).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / name / f"{seed}.png"), pixels)
    (folder / f"{seed}.json").write_text(json.dumps({"shapes": shapes, "imagePath": f"{seed}.png"}))


@pytest.fixture(scope="session")
def garden(tmp_path_factory):
    """Its `val` has a wide, a tall and two odd-sized photos."""
    folder = tmp_path_factory.mktemp("garden")
    for seed in range(8):
        write_garden(folder / "train", seed, (160, 128) if seed % 2 else (128, 160))
    for seed, size_wh in enumerate([(160, 128), (128, 160), (173, 141), (125, 151)], 100):
        write_garden(folder / "val", seed, size_wh)
    return folder


NOT_PRETRAINED = {"model.backbone.pretrained": False}
WHOLE = dict(type="Resize", scale=(160, 160), keep_ratio=True)
RCNN_ROIS = {
    "model.train_cfg.rcnn.sampler.num": 16,
    "model.train_cfg.rpn_proposal.max_per_img": 40,
    "model.test_cfg.rpn.max_per_img": 40,
    "model.test_cfg.rcnn.max_per_img": 10,
    "optim_wrapper.optimizer.lr": 0.002,
}


def _short_recipe(config):
    """The steps and options with which a model learns the garden from random weights."""
    if config.model.type == "FieldNet":
        view = next(index for index, step in enumerate(config.train_pipeline) if step.type == "RandomView")
        sizes = dict(size_wh=(96, 96), scale=(0.85, 1.15), max_degrees=5)
        options = {f"train_pipeline.{view}.{key}": value for key, value in sizes.items()}
        if config.model.head.type == "FieldBoxHead":  # its strong augmentation needs far more steps
            options[f"train_pipeline.{view}.any_side_up"] = False
            options[f"train_pipeline.{view}.stretch"] = 1.15
            options[f"train_pipeline.{view + 1}"] = dict(type="RandomLight")
            options["train_dataloader.batch_size"] = 4
        return 80 if config.model.head.type == "FieldClassHead" else 150, options | NOT_PRETRAINED
    if is_semantic(config):
        pipeline = [dict(type="LoadSample", semantic=True), WHOLE, dict(type="PackSegInputs")]
        options = {"model.backbone.backbone_cfg.pretrained": False, "optim_wrapper.optimizer.lr": 0.01}
        return 60, options | {"train_pipeline": pipeline, "train_dataloader.batch_size": 2}
    is_rcnn = "roi_head" in config.model
    pipeline = [dict(type="LoadSample", with_mask=is_rcnn), WHOLE, dict(type="PackDetInputs")]
    options = RCNN_ROIS | NOT_PRETRAINED if is_rcnn else {}
    return 100, options | {"train_pipeline": pipeline, "train_dataloader.batch_size": 2}


@pytest.fixture(scope="session")
def learnt(garden, tmp_path_factory):
    """A config's name below configs/, to its checkpoint. Each is trained once."""

    @cache
    def train(name, channels=("rgb",)):
        config = read_config(f"mmagri::{name}")
        steps, options = _short_recipe(config)
        options |= {"preparation.long_side": 160, "preparation.short_side": 160}
        if channels != ("rgb",):
            options["channels"] = list(channels)
        options["train_cfg"] = dict(max_iters=steps, validations=1)
        others = {*GARDEN_CLASSES["pruning"], *GARDEN_CLASSES["picking"]} - {*GARDEN_CLASSES[config.job.name]}
        request = TrainingRequest(
            f"mmagri::{name}",
            garden,
            tmp_path_factory.mktemp("learnt"),
            class_map=ClassMap(drops=tuple(sorted(others))),
            options=options,
        )
        return train_model(request).model

    return train
