import copy
import json
import re

import pytest
from mmengine import Config, ConfigDict
from mmengine.registry import MODELS, DefaultScope
from torch import nn

from mmagri.engine.allowed_types import check_stored_model
from mmagri.errors import InputError
from mmagri.upstream.configs import config_folder

PAPER = ("mmagri", "pruning/mask-rcnn_mnv3-eca_fpn_200e_tomato-branch_cpu.py")
PSPNET = ("mmseg", "_base_/models/pspnet_r50-d8.py")
UPSTREAM = [
    ("mmdet", "_base_/models/mask-rcnn_r50_fpn.py"),
    ("mmdet", "_base_/models/faster-rcnn_r50_fpn.py"),
    ("mmdet", "_base_/models/cascade-mask-rcnn_r50_fpn.py"),
    ("mmdet", "_base_/models/retinanet_r50_fpn.py"),
    ("mmdet", "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py"),
    ("mmdet", "rtmdet/rtmdet_tiny_8xb32-300e_coco.py"),
    ("mmdet", "rtmdet/rtmdet-ins_tiny_8xb32-300e_coco.py"),
    ("mmdet", "yolo/yolov3_d53_8xb8-ms-608-273e_coco.py"),
    ("mmdet", "yolox/yolox_s_8xb8-300e_coco.py"),
    ("mmdet", "centernet/centernet_r18_8xb16-crop512-140e_coco.py"),
    PSPNET,
    ("mmseg", "_base_/models/fcn_unet_s5-d16.py"),
    ("mmseg", "_base_/models/deeplabv3plus_r50-d8.py"),
    ("mmseg", "_base_/models/fcn_r50-d8.py"),
]
SHIPPED = [
    ("mmagri", str(path.relative_to(config_folder())))
    for path in sorted(config_folder().glob("*/*.py"))
    if path.parent.name not in ("_base_", "deploy")
]


def stored(package, file, changes=None):
    config = Config.fromfile(config_folder(package) / file)
    config.merge_from_dict({f"model.{key}": value for key, value in (changes or {}).items()})
    return json.loads(json.dumps(config.to_dict()["model"]))


@pytest.mark.parametrize("source", UPSTREAM + SHIPPED, ids=lambda source: source[1])
def test_common_models_pass_without_their_downloads(source):
    model = stored(*source)
    before = copy.deepcopy(model)
    checked = check_stored_model(model)
    assert model == before
    assert checked["type"] == model["type"]
    assert not re.search(r'://|init_cfg|"pretrained": (?!false)', json.dumps(checked))


def test_checked_model_builds_and_has_no_source_of_weights():
    checked = check_stored_model(stored(*PAPER, {"backbone.weights_file": "weights.pth"}))
    with DefaultScope.overwrite_default_scope("mmdet"):
        backbone = MODELS.build(ConfigDict(checked)).backbone
    assert (backbone.pretrained, backbone.weights_file) == (False, None)


@pytest.mark.parametrize(
    ("source", "entry", "value"),
    [
        (PAPER, "type", "collections.OrderedDict"),
        (PAPER, "type", "KnowledgeDistillationSingleStageDetector"),
        (PAPER, "neck.type", "elsewhere.FPN"),
        (PAPER, "neck.type", ".FPN"),
        (PAPER, "neck.type", ["FPN"]),
        (PAPER, "neck.type", "nms"),
        (PAPER, "neck._scope_", "elsewhere"),
        (PAPER, "neck.padding_mode", "json"),
        (PAPER, "test_cfg.rcnn.nms.type", "len"),
        (PAPER, "test_cfg.rpn.nms.type", "FPN"),
        (PAPER, "backbone.name", "hf-hub:timm/resnet18"),
        (PAPER, "backbone.name", "local-dir:models"),
        (PAPER, "backbone.name", "resnet18.a1_in1k/more"),
        (PAPER, "backbone.name", "no_such_network"),
        (PAPER, "teacher_ckpt", "teacher.pth"),
        (PSPNET, "decode_head.loss_decode.class_weight", "weights.pkl"),
    ],
)
def test_refusal_names_the_entry(source, entry, value):
    with pytest.raises(InputError, match=re.escape(f"'model.{entry}' to {value!r}")):
        check_stored_model(stored(*source, {entry: value}))


def test_lists_are_searched():
    with pytest.raises(InputError, match=r"model\.neck\[1\]\.type"):
        check_stored_model({"type": "MaskRCNN", "neck": [{"type": "FPN"}, {"type": "json.JSONDecoder"}]})


@pytest.mark.parametrize("model", [None, [], {}, "MaskRCNN"])
def test_model_must_be_a_typed_dict(model):
    with pytest.raises(InputError, match="dict with a type"):
        check_stored_model(model)


class Greenhouse(nn.Module):
    pass


def test_users_class_passes_once_registered(monkeypatch):
    model = {"type": "Greenhouse", "crop": "tomato"}
    with pytest.raises(InputError, match="import its module first"):
        check_stored_model(model)
    monkeypatch.setitem(MODELS.module_dict, "Greenhouse", Greenhouse)
    assert check_stored_model(model) == model


def test_users_class_does_not_admit_upstreams_of_the_same_name(monkeypatch):
    monkeypatch.setitem(MODELS.module_dict, "LAD", Greenhouse)
    with pytest.raises(InputError, match="LAD"):
        check_stored_model({"type": "LAD"})
