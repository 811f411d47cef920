from types import SimpleNamespace

import pytest
import torch
from mmengine.dataset import Compose

from mmagri.card import ModelCard, Preparation
from mmagri.datasets.guided import GuidedView
from mmagri.engine.state import TrainingState
from mmagri.engine.tune_hook import TuneHook

STEPS = 100


def train(folder, first_step, last_step):
    """The one weight counts the steps. Returns it, with each step's rate and whether its view was guided."""
    model = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    model.weight.fill_(first_step)
    pipeline, state = Compose([GuidedView(size_wh=(32, 32))]), TrainingState(progress=first_step / STEPS)
    runner = SimpleNamespace(
        model=model,
        card=ModelCard(("a",), "plant", Preparation(32, 32, (0, 0, 0), (1, 1, 1), True), {}),
        iter=first_step,
        work_dir=folder,
        param_schedulers=None,
        optim_wrapper=SimpleNamespace(param_groups=[{"lr": 2.0}]),
        train_loop=SimpleNamespace(state=state, restart_loader=lambda: None),
        train_dataloader=SimpleNamespace(dataset=SimpleNamespace(pipeline=pipeline)),
    )
    hook = TuneHook({"type": "RandomView", "size_wh": (32, 32)}, start=0.6, lr_share=0.25, tuned_share=0.75)
    hook.before_train(runner)
    rates, guided = [], []
    for step in range(first_step, last_step):
        hook.before_train_iter(runner, step)
        rates.append(runner.optim_wrapper.param_groups[0]["lr"])
        guided.append(isinstance(pipeline.transforms[0], GuidedView))
        model.weight += 1
        state.progress = (step + 1) / STEPS
        hook.after_train_epoch(runner)
    return model.weight.item(), rates, guided


def test_each_stage_has_its_own_views_and_peak_rate_and_the_run_ends_between_their_weights(tmp_path):
    weight, rates, guided = train(tmp_path, 0, STEPS)
    assert guided == [True] * 60 + [False] * 40
    assert (max(rates[:60]), max(rates[60:])) == (2.0, 0.5) and max(rates[59], rates[60], rates[99]) < 0.05
    assert weight == pytest.approx(90)


@pytest.mark.parametrize("stopped_at", (30, 60, 80))
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, stopped_at):
    train(tmp_path, 0, stopped_at)
    weight, _, guided = train(tmp_path, stopped_at, STEPS)
    assert weight == pytest.approx(90) and guided.count(True) == max(60 - stopped_at, 0)
