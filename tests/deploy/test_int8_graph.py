"""An int8 graph against the float32 layers that it came from."""

import io
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from timm.models.convnext import ConvNeXtBlock
from timm.models.vision_transformer import Block
from torch import nn

from mmagri.models.layers.eca import ECA
from mmagri.runtime.backends import Backend

onnx = pytest.importorskip("onnx", reason="needs the export extra")
int8_graph = pytest.importorskip("mmagri.deploy.int8_graph")


class Stack(nn.Sequential):
    """The exporter leaves a plain Sequential out of its layers' names."""


class Residual(nn.Sequential):
    def forward(self, maps):
        return maps + super().forward(maps)


class Trunk(nn.Module):
    """Its first layer has channels that are up to 50 times as faint as others, and that matter as much."""

    def __init__(self, middle):
        super().__init__()
        self.backbone = Stack(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 1), middle)
        self.head = nn.Conv2d(16, 4, 1)
        gains = torch.logspace(-1.7, 0, 16)
        with torch.no_grad():
            self.backbone[0].weight *= gains[:, None, None, None]
            self.backbone[0].bias *= gains
            self.backbone[2].weight /= gains[:, None, None]

    def forward(self, image):
        return self.head(self.backbone(image))


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = Block(16, 2)

    def forward(self, maps):
        return self.block(maps.flatten(2).transpose(1, 2)).transpose(1, 2).reshape(maps.shape)


MIDDLES = {
    "grouped": lambda: Residual(nn.Conv2d(16, 32, 3, padding=1, groups=4), nn.ReLU(), nn.Conv2d(32, 16, 1)),
    "resized": lambda: nn.Sequential(
        nn.MaxPool2d(2), nn.Conv2d(16, 16, 3, groups=16), nn.Upsample(scale_factor=2)
    ),
    "not linear": lambda: nn.Sequential(
        nn.Hardswish(), ECA(16), nn.Conv2d(16, 16, 1, bias=False), nn.ReLU6()
    ),
    "attention": Tokens,
    "channels last": lambda: ConvNeXtBlock(16, ls_init_value=1.0),
}


def quantised(model, batches):
    names = dict(input_names=["input"], dynamic_axes={"input": {2: "height"}})
    torch.onnx.export(model, (torch.from_numpy(batches[0]),), file := io.BytesIO(), dynamo=False, **names)
    return int8_graph.to_int8(file.getvalue(), batches)


@pytest.mark.filterwarnings("ignore")
def test_the_bias_after_a_max_pool_is_corrected_for_the_pooled_mean():
    torch.manual_seed(0)
    model, images = Trunk(nn.MaxPool2d(4)).eval(), torch.randn(5, 1, 3, 66, 66)
    model.backbone = Stack(nn.Conv2d(3, 16, 3), nn.MaxPool2d(4), last := nn.Conv2d(16, 16, 1))
    last.weight.data = torch.eye(16).clip(min=0.005)[..., None, None]  # the small ones round to 0
    model.head = nn.Identity()
    (actual,) = Backend("cpu").open(quantised(model, images[1:].numpy()))(images[0].numpy()).values()
    assert abs((actual - model(images[0]).detach().numpy()).mean()) < 0.01


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("middle", MIDDLES)
def test_int8_stays_near_float32_without_a_shift(middle):
    torch.manual_seed(0)
    model, images = Trunk(MIDDLES[middle]()).eval(), 2 + torch.randn(5, 1, 3, 24, 24)
    graph = quantised(model, [*images[1:].numpy(), images[1, :, :, :20].numpy()])
    onnx.checker.check_model(graph, full_check=True)
    expected = model(images[0]).detach().numpy()
    spread = expected.std(axis=(2, 3)).mean()
    for backend in ["cpu", *(["openvino"] if find_spec("openvino") else [])]:
        (actual,) = Backend(backend).open(graph)(images[0].numpy()).values()
        errors = (actual - expected) / spread
        assert 1e-3 < errors.std() < 0.15
        assert np.abs(errors.mean(axis=(2, 3))).max() < 0.05
