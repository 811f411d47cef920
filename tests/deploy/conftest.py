"""Small random-weight models of each kind."""

import copy

import pytest
import torch
from mmengine import Config
from mmengine.registry import MODELS, DefaultScope

import mmagri.models  # noqa: F401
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
RECIPES = {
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
        # Tied scores have no defined order, so spread them out, on a blank input too.
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.SyncBatchNorm):
                torch.nn.init.normal_(layer.bias, std=0.3)
        return model

    return build
