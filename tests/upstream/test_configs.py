import pytest
from mmengine import Config

import mmagri.upstream  # noqa: F401
from mmagri.errors import InputError


def inherit(folder, base):
    (folder / "child.py").write_text(f"_base_ = {base!r}\n")
    return Config.fromfile(folder / "child.py")


@pytest.mark.parametrize(
    ("base", "key", "kind", "scope"),
    [
        ("mmagri::deploy/onnxruntime_dynamic.py", "backend_config", "onnxruntime", None),
        ("mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py", "model", "MaskRCNN", "mmdet"),
        ("mmseg::_base_/models/pspnet_r50-d8.py", "model", "EncoderDecoder", "mmseg"),
    ],
)
def test_package_prefixes(tmp_path, base, key, kind, scope):
    section = inherit(tmp_path, base)[key]
    assert (section.type, section.get("_scope_")) == (kind, scope)


def test_missing_base_is_named(tmp_path):
    with pytest.raises(InputError, match=r"child\.py inherits from mmagri::pruning/absent\.py"):
        inherit(tmp_path, "mmagri::pruning/absent.py")
