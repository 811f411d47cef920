import signal
from types import SimpleNamespace

import pytest
import torch
from mmengine.model import BaseModule
from torch import nn

from mmagri.engine.checkpoint import read_checkpoint
from mmagri.engine.freeze_hook import FreezeNormHook, pretrained_parts
from mmagri.models.backbones.timm import TimmBackbone
from mmagri.models.detectors.fieldnet import FieldNet

FREEZE = ("--cfg-options", "default_hooks.freeze.type=FreezeHook", "default_hooks.freeze.until=0.75")


@pytest.fixture
def moved(monkeypatch):
    """The share of the backbone's weights and statistics that each step changes. Ctrl-C ends the second."""
    steps, original = [], FieldNet.train_step

    def step(self, *args, **kwargs):
        before = [tensor.clone() for tensor in self.backbone.state_dict().values()]
        losses = original(self, *args, **kwargs)
        changed = sum(map(lambda a, b: not torch.equal(a, b), before, self.backbone.state_dict().values()))
        steps.append(round(changed / len(before), 1))
        if len(steps) == 2:
            signal.raise_signal(signal.SIGINT)
        return losses

    monkeypatch.setattr(FieldNet, "train_step", step)
    return steps


def test_only_pretrained_weights_are_frozen_and_resuming_knows_it(toy, tmp_path, moved):
    assert toy.train(tmp_path / "random", *FREEZE, steps=1) == 0
    start = f"load_from={tmp_path / 'random' / 'best.pth'}"
    assert toy.train(tmp_path / "tuned", *FREEZE, start, steps=4) not in (0, 2)
    assert read_checkpoint(tmp_path / "tuned" / "last.pth").training["step"] == 1
    # The resumed run is not told of `load_from`.
    assert toy.train(tmp_path / "tuned", "--resume", *FREEZE, steps=4) == 0
    assert moved == [1, 0, 0, 0, 1]


def test_which_parts_are_pretrained():
    model = nn.Module()
    model.backbone = nn.ModuleDict(
        {
            "timm": TimmBackbone("mobilenetv2_035"),
            "random": TimmBackbone("mobilenetv2_035", pretrained=False),
            "stock": BaseModule(dict(type="Pretrained", checkpoint="weights.pth")),
            "new": BaseModule([dict(type="Kaiming", layer="Conv2d")]),
        }
    )
    names = list(model.state_dict())
    assert (
        pretrained_parts(model) == pretrained_parts(model, names[1:]) == ["backbone.timm", "backbone.stock"]
    )
    assert pretrained_parts(model, names) == ["backbone"]


def test_batch_statistics_stay_fixed_late_in_a_run_even_after_a_validation():
    model, state = nn.Sequential(nn.BatchNorm2d(1)), SimpleNamespace()
    runner, hook = SimpleNamespace(model=model, train_loop=SimpleNamespace(state=state)), FreezeNormHook(0.8)
    hook.before_train(runner)
    counted = []
    for state.progress in (0.0, 0.79, 0.8, 0.9):
        model.train()
        hook.before_train_iter(runner, 0)
        model(torch.rand(2, 1, 2, 2))
        counted.append(int(model[0].num_batches_tracked))
    assert counted == [1, 2, 2, 2]
