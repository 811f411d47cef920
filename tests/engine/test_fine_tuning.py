from pathlib import Path

import pytest
import torch
from mmengine.registry import MODELS

from mmagri.card import ModelCard, Preparation
from mmagri.engine.checkpoint import Weights
from mmagri.engine.fine_tuning import keep_what_fits


def model_of(head, classes):
    model = MODELS.build(
        dict(
            type="FieldNet",
            backbone=dict(type="TimmBackbone", name="mobilenetv4_conv_small_050", pretrained=False),
            neck=dict(type="TaperNeck", channels=(8, 8, 8, 8), depths=(0, 0, 0, 0)),
            head=dict(type=head, num_classes=len(classes)),
        )
    )
    return model.eval()


@pytest.mark.parametrize(
    ("head", "by_class", "first"),
    [
        ("FieldHead", ["classes"], 0),
        ("FieldBoxHead", ["heatmap", "distances"], 0),
        ("FieldClassHead", ["logits"], 1),
    ],
)
@pytest.mark.parametrize("classes", [("ripe", "stem"), ("ripe", "stem", "wire")])
def test_a_class_keeps_its_outputs_under_its_name(head, by_class, first, classes):
    old, new = model_of(head, ("green", "ripe")), model_of(head, classes)
    card = ModelCard(("green", "ripe"), old.head.output, Preparation(64, 64, (0,) * 3, (1,) * 3, True), {})
    keep_what_fits(new, classes, Weights(old.state_dict(), card), Path("old.pth"))
    photo = torch.rand(1, 3, 64, 64)
    before, after = old(photo), new(photo)
    for name in before:
        if name in by_class:
            torch.testing.assert_close(after[name][:, first], before[name][:, first + 1])
            assert not torch.allclose(after[name][:, first + 1], before[name][:, first + 1])
        else:
            torch.testing.assert_close(after[name], before[name])
