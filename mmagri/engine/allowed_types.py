"""Makes the `model` section of a stored config safe to build.

To OpenMMLab, even a config of plain data is code. A registry imports any `type` that it does not know, a
`_scope_` is imported, `nms.type` reaches `eval`, `padding_mode` becomes a `type`, mmseg unpickles a
`class_weight` that is a path, and timm downloads a name that has a source prefix. Each of these needs a
string, so every string in the config has to be accounted for here.
"""

import re
from collections.abc import Callable
from typing import Any, NoReturn

import mmdet.models
import mmdet.registry
import mmengine.registry
import mmseg.models
import mmseg.registry
import timm

from mmagri.errors import InputError
from mmagri.models.backbones.timm import TimmNetwork

# Before adding a name, read its constructor: none of these opens a file once `_DROPPED` is gone.
_UPSTREAM_PARTS = {
    "models": """ATSS CascadeRCNN CenterNet EncoderDecoder FCOS FasterRCNN MaskRCNN RTMDet RetinaNet YOLOV3
        YOLOX""",
    "preprocessors": """BaseDataPreprocessor BatchFixedSizePad BatchSyncRandomResize DetDataPreprocessor
        ImgDataPreprocessor SegDataPreProcessor""",
    "backbones": "CSPDarknet CSPNeXt Darknet MobileNetV2 MobileNetV3 ResNeXt ResNet ResNetV1c ResNetV1d UNet",
    "necks": "CSPNeXtPAFPN CTResNetNeck ChannelMapper FPN ICNeck PAFPN YOLOV3Neck YOLOXPAFPN",
    "detection heads": """ATSSHead CascadeRoIHead CenterNetHead CenterNetUpdateHead ConvFCBBoxHead FCNMaskHead
        FCOSHead RPNHead RTMDetHead RTMDetInsHead RTMDetInsSepBNHead RTMDetSepBNHead RetinaHead RoIAlign
        Shared2FCBBoxHead Shared4Conv1FCBBoxHead SingleRoIExtractor StandardRoIHead YOLOV3Head YOLOXHead""",
    "segmentation heads": "ASPPHead DepthwiseSeparableASPPHead FCNHead FPNHead LRASPPHead PSPHead UPerHead",
    "priors and coders": """AnchorGenerator DeltaXYWHBBoxCoder DistancePointBBoxCoder MlvlPointGenerator
        YOLOAnchorGenerator YOLOBBoxCoder""",
    "assigners and samplers": """ATSSAssigner BboxOverlaps2D CombinedSampler DynamicSoftLabelAssigner
        GridAssigner InstanceBalancedPosSampler IoUBalancedNegSampler MaxIoUAssigner OHEMPixelSampler
        OHEMSampler PseudoSampler RandomSampler SimOTAAssigner""",
    "losses": """BalancedL1Loss CIoULoss CrossEntropyLoss DIoULoss DiceLoss FocalLoss GIoULoss
        GaussianFocalLoss IoULoss L1Loss LovaszLoss MSELoss QualityFocalLoss SmoothL1Loss""",
    "layers": """BN BN2d Conv Conv2d DeconvModule GELU GN HSigmoid HSwish InterpConv LeakyReLU ReLU ReLU6 SiLU
        Sigmoid Swish SyncBN bilinear deconv nearest""",
}
UPSTREAM_TYPES = frozenset(name for names in _UPSTREAM_PARTS.values() for name in names.split())
_NMS_TYPES = ("nms", "soft_nms")
_SCOPES = ("mmdet", "mmseg", "mmengine")
# Where the first weights came from. The checkpoint's own replace them.
_DROPPED = ("init_cfg", "pretrained", "weights_file")
# Settings whose text upstream only compares with its own words, or uses as a label.
_WORD_SETTINGS = (
    *("add_extra_convs", "arch", "input_transform", "loss_name", "loss_type", "method", "mode"),
    *("pool_mode", "position", "reduction", "style"),
)
# A user's subclass inherits these uses of text from upstream.
_LOADING_SETTINGS = ("class_weight", "padding_mode")
_UPSTREAM_PACKAGES = ("mmcv", "mmdeploy", "mmdet", "mmengine", "mmseg", "torch", "torchvision")
_REGISTRIES = [
    registry
    for package in (mmengine.registry, mmdet.registry, mmseg.registry)
    for registry in (package.MODELS, package.TASK_UTILS)
]


def check_stored_model(model_cfg: dict) -> dict:
    """A copy of `model_cfg` that `MODELS.build` can take without running, opening or fetching anything.

    It may name the common parts of upstream, mmagri's modules, and classes that code already imported has
    registered. Anything else raises an InputError that names the entry.
    """
    if not isinstance(model_cfg, dict) or "type" not in model_cfg:
        _refuse("model", model_cfg, "it should be a dict with a type")
    return _check_section(model_cfg, "model", "model", free_text=False)


def _refuse(where: str, value: object, reason: str) -> NoReturn:
    raise InputError(f"The stored config sets {where!a} to {value!a:.100}, which is refused: {reason}.")


def _own_classes(name: str) -> list[Callable]:
    """What mmagri or the user registered as `name`; nothing if some scope would find upstream's instead."""
    found = [registry.module_dict[name] for registry in _REGISTRIES if name in registry.module_dict]
    return [] if any(part.__module__.split(".")[0] in _UPSTREAM_PACKAGES for part in found) else found


def _check_type(value: object, section: str, where: str) -> list[Callable]:
    """The own classes that `value` names, which are none for an allowed part of upstream."""
    if section in ("nms", "nms_cfg"):
        if value not in _NMS_TYPES:
            _refuse(where, value, f"it should be one of {', '.join(_NMS_TYPES)}")
        return []
    if not isinstance(value, str):
        _refuse(where, value, "it should be a name")
    scope, _, name = value.rpartition(".")
    own = _own_classes(name)
    if not (own or name in UPSTREAM_TYPES) or (value != name and scope not in _SCOPES):
        _refuse(
            where,
            value,
            "a checkpoint may name only common OpenMMLab parts and modules that are already registered. "
            "If the class is yours, import its module first; if it is upstream's, register a subclass of it",
        )
    return own


def _check_section(settings: dict, section: str, where: str, free_text: bool) -> dict:
    """`free_text` holds inside a class of mmagri's or the user's, whose settings we cannot list."""
    own: list[Callable] = []
    if "type" in settings:
        own = _check_type(settings["type"], section, f"{where}.type")
        free_text = bool(own)
    if settings.get("_scope_") not in (None, *_SCOPES):
        _refuse(f"{where}._scope_", settings["_scope_"], f"it should be one of {', '.join(_SCOPES)}")
    checked = {
        key: value if key in ("type", "_scope_") else _check_value(value, key, f"{where}.{key}", free_text)
        for key, value in settings.items()
        if key not in _DROPPED
    }
    if any(isinstance(part, type) and issubclass(part, TimmNetwork) for part in own):
        if "name" in checked and not _is_timm_architecture(checked["name"]):
            _refuse(f"{where}.name", checked["name"], "it should be one of timm's own models, with no source")
        checked["pretrained"] = False
    return checked


def _is_timm_architecture(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[\w.-]+", name) is not None and timm.is_model(name)


def _check_value(value: object, key: str, where: str, free_text: bool) -> Any:
    if isinstance(value, dict):
        return _check_section(value, key, where, free_text)
    if isinstance(value, list | tuple):
        return type(value)(
            _check_value(item, key, f"{where}[{i}]", free_text) for i, item in enumerate(value)
        )
    if isinstance(value, str):
        if key in _LOADING_SETTINGS or not (free_text or key in _WORD_SETTINGS):
            _refuse(where, value, "text here could name a file or a module. Give numbers, or leave it out")
    elif not (value is None or isinstance(value, int | float)):
        _refuse(where, value, "it is not plain data")
    return value
