# ruff: noqa: F811 - the fixture is shared with the export tests
import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope

from mmagri.engine.networks import TorchNetwork, output_kind, whole_image
from mmagri.errors import InputError
from tests.deploy.conftest import small_model  # noqa: F401

IMAGE = np.random.default_rng(0).standard_normal((1, 3, 64, 96), dtype=np.float32)


@pytest.mark.parametrize(
    ("name", "kind", "shapes"),
    [
        ("retinanet", "boxes", {"dets": (1, 10, 5), "labels": (1, 10)}),
        ("rtmdet-ins", "full_masks", {"dets": (1, 5, 5), "labels": (1, 5), "masks": (1, 5, 64, 96)}),
        ("pspnet", "semantic", {"probabilities": (1, 3, 64, 96)}),
    ],
)
def test_outputs_of_each_kind(name, kind, shapes, small_model):
    model = small_model(name)
    assert output_kind(model) == kind
    assert {key: values.shape for key, values in TorchNetwork(model, kind)(IMAGE).items()} == shapes


def test_roi_masks_paste_into_what_mmdet_predicts(small_model):
    model = small_model("mask-rcnn")
    outputs = TorchNetwork(model, output_kind(model))(IMAGE)
    with torch.no_grad():
        expected = model.predict(torch.from_numpy(IMAGE), [whole_image((64, 96))])[0].pred_instances
    from mmdet.models.roi_heads.mask_heads.fcn_mask_head import _do_paste_mask

    masks, dets = torch.from_numpy(outputs["masks"][0]), torch.from_numpy(outputs["dets"][0])
    pasted, _ = _do_paste_mask(masks[:, None], dets[:, :4], 64, 96, skip_empty=False)
    assert torch.equal(dets[:, :4], expected.bboxes)
    assert expected.masks.any()
    assert torch.equal(pasted >= 0.5, expected.masks)


def test_one_channel_segmentor_gains_a_background(small_model):
    model = small_model("pspnet", {"decode_head": dict(num_classes=2, out_channels=1, threshold=0.5)})
    background, foreground = TorchNetwork(model, "semantic")(IMAGE)["probabilities"][0]
    np.testing.assert_allclose(background + foreground, 1, atol=1e-6)


def test_a_call_leaves_the_mode_the_statistics_and_the_scope_alone(small_model):
    model = small_model("pspnet").train()
    before = {name: values.clone() for name, values in model.state_dict().items()}
    with DefaultScope.overwrite_default_scope("mmdet"):
        TorchNetwork(model, "semantic")(IMAGE)
        assert DefaultScope.get_current_instance().scope_name == "mmdet"
    assert model.training
    assert all(torch.equal(values, before[name]) for name, values in model.state_dict().items())


def test_unknown_model_is_refused():
    with pytest.raises(InputError, match="Linear"):
        output_kind(torch.nn.Linear(1, 1))


def test_a_segmentor_slides_as_mmseg_does(small_model):
    model = small_model("pspnet", {"test_cfg": dict(mode="slide", crop_size=(48, 48), stride=(32, 32))})
    with torch.no_grad():
        expected = model.predict(torch.from_numpy(IMAGE))[0].seg_logits.data.softmax(dim=0)
    found = TorchNetwork(model, "semantic")(IMAGE)["probabilities"][0]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    model.test_cfg.mode = "whole"
    assert not np.allclose(TorchNetwork(model, "semantic")(IMAGE)["probabilities"][0], found, atol=1e-5)
