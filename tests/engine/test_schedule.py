import json
from dataclasses import asdict
from types import SimpleNamespace

import pytest
import torch
from mmengine.optim import LinearLR

from mmagri.engine.loops import TrainingState
from mmagri.engine.schedule import PlateauLR, ScheduleHook

# Two steps a pass. The means are 3, 2, 2.0005, 1, 1 and 1: plateaus after the third, fifth and sixth.
LOSSES = [4, 2, 2, 2, 1, 3.001, 1, 1, 1, 1, 1, 1, 1]


def rates(losses, state=None, progress_per_step=0.01, warm_up=False, **settings):
    """The rate of each step in a schedule of 100, and the state that a checkpoint would give back."""
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    optimiser.step()
    schedulers = [PlateauLR(optimiser, **settings)]
    if warm_up:
        schedulers.append(LinearLR(optimiser, start_factor=0.1, by_epoch=False, end=10))
    state, hook, found = state or TrainingState(), ScheduleHook(), []
    loop = SimpleNamespace(state=state, max_iters=100, max_epochs=50)
    runner = SimpleNamespace(train_loop=loop, param_schedulers=schedulers)
    hook.before_train(runner)
    for loss in losses:
        hook.before_train_iter(runner, state.step)
        found.append(optimiser.param_groups[0]["lr"])
        state.count_step(loss, steps_per_pass=2)
        state.progress = state.step / round(1 / progress_per_step)
    return found, TrainingState(**json.loads(json.dumps(asdict(state))))


pytestmark = pytest.mark.filterwarnings("ignore:Detected call of")


def test_each_plateau_cuts_the_rate_down_to_the_least():
    assert rates(LOSSES, min_lr=0.02)[0] == pytest.approx([1] * 6 + [0.2] * 4 + [0.04] * 2 + [0.02])


def test_it_scales_a_warm_up():
    expected = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.14, 0.16, 0.18, 0.2, 0.04, 0.04, 0.008]
    assert rates(LOSSES, warm_up=True)[0] == pytest.approx(expected)


@pytest.mark.parametrize("stop", [4, 5, 7, 11])
def test_a_resumed_run_has_the_rates_of_an_unbroken_one(stop):
    before, state = rates(LOSSES[:stop], warm_up=True)
    after, _ = rates(LOSSES[stop:], state, warm_up=True)
    assert before + after == pytest.approx(rates(LOSSES, warm_up=True)[0])


def test_the_rate_falls_at_the_end_only_when_the_clock_cuts_the_run_short():
    assert rates(range(10), progress_per_step=0.1)[0] == pytest.approx([1] * 8 + [2 / 3, 1 / 3])
    assert rates(range(100))[0] == [1] * 100
