import pytest
import safetensors.torch
import timm
import torch

from mmagri.errors import InputError
from mmagri.models.backbones.timm import TimmBackbone
from mmagri.upstream.distributed import with_sync_batchnorm


@pytest.mark.parametrize("name", ["mobilenetv4_conv_small", "resnet18"])
def test_weights_come_from_a_local_file_and_frozen_layers_keep_them(name, tmp_path):
    source = timm.create_model(name)
    safetensors.torch.save_file(source.state_dict(), tmp_path / "model.safetensors")
    backbone = TimmBackbone(name, weights_file=str(tmp_path / "model.safetensors"), frozen_stride=2).train()
    backbone.init_weights()
    features = backbone(torch.randn(2, 3, 64, 96))
    features[-1].sum().backward()
    assert [x.shape[1:] for x in features] == [
        (c, 64 // s, 96 // s) for c, s in zip(backbone.out_channels, (4, 8, 16, 32), strict=True)
    ]
    first = next(backbone.parameters())
    assert torch.equal(first, next(source.parameters())) and first.grad is None
    assert backbone.network.bn1.num_batches_tracked == 0
    assert sum(not weight.requires_grad for weight in backbone.parameters()) == 3


def test_random_weights_are_never_frozen():
    backbone = TimmBackbone("resnet18", pretrained=False, frozen_stride=4, norm_eval=True).train()
    assert all(weight.requires_grad for weight in backbone.parameters()) and backbone.network.bn1.training


def test_a_missing_weights_file_is_named():
    with pytest.raises(InputError, match="gone"):
        TimmBackbone("resnet18", weights_file="gone").init_weights()


@pytest.mark.parametrize("name", ["mobilenetv2_050", "mobilenetv3_small_050", "resnet10t"])
def test_dilation_keeps_stride_8_and_the_early_layers_run_alone(name):
    backbone = TimmBackbone(name, out_strides=(8, 32), dilate_beyond=8, frozen_stride=8).eval()
    images = torch.randn(1, 3, 32, 48)
    early, late = backbone(images)
    assert early.shape[2:] == late.shape[2:] == (4, 6)
    assert backbone.out_channels == TimmBackbone(name, out_strides=(8, 32)).out_channels
    assert torch.equal(backbone.first_output(images), early)
    assert late.requires_grad and not early.requires_grad


def test_a_weights_file_with_other_names_is_refused(tmp_path):
    weights = {f"backbone.{name}": x for name, x in timm.create_model("resnet10t").state_dict().items()}
    safetensors.torch.save_file(weights, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=r"other\.safetensors is not timm's file.*conv1"):
        TimmBackbone("resnet10t", weights_file=str(tmp_path / "other.safetensors")).init_weights()


def test_sync_batchnorm_gives_the_same_network_with_the_same_frozen_layers():
    backbone = TimmBackbone("mobilenetv4_conv_small_050", frozen_stride=2).eval()
    images = torch.randn(1, 3, 32, 32)
    expected = backbone(images)
    with pytest.raises(InputError, match="sync_bn"):
        with_sync_batchnorm(backbone, "mmcv")
    converted = with_sync_batchnorm(backbone, "torch").eval()
    torch.testing.assert_close(converted(images), expected, rtol=1e-5, atol=0)
    assert isinstance(converted.train().network.bn1, torch.nn.SyncBatchNorm)
    assert not converted.network.bn1.training
