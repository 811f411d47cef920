import copy

import pytest
import torch
from torch import nn

from mmagri.engine.muon import MuonAdamW, orthogonalised


def network():
    """Only the middle convolution is wide enough for Muon."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 24, 1), nn.Conv2d(24, 32, 3), nn.Conv2d(32, 32, 3, groups=32))


def step(model, optimiser):
    model(torch.rand(4, 3, 12, 12, generator=torch.Generator().manual_seed(1))).square().mean().backward()
    optimiser.step()
    optimiser.zero_grad()


@pytest.mark.parametrize("shape", [(24, 96), (96, 24)])
@pytest.mark.parametrize(("in_bfloat16", "tolerance"), [(False, 1e-3), (True, 0.05)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_their_values(
    shape, in_bfloat16, tolerance, monkeypatch
):
    monkeypatch.setattr("mmagri.engine.muon.has_bfloat16", lambda device: in_bfloat16)
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)), full_matrices=False)
    inner = left.T @ orthogonalised(left * torch.logspace(0, -1.5, 24) @ right[None])[0] @ right.T
    assert torch.allclose(inner, inner.diag().diag(), atol=tolerance)
    assert 0.6 < inner.diag().min() <= inner.diag().max() < 1.25
    assert not orthogonalised(torch.zeros(1, *shape)).any()


def test_all_but_the_wide_convolutions_step_as_in_adamw():
    ours, theirs = network(), network()
    step(ours, MuonAdamW(ours.parameters(), lr=0.01))
    step(theirs, torch.optim.AdamW(theirs.parameters(), lr=0.01))
    differing = [name for name, x in ours.state_dict().items() if not x.equal(theirs.state_dict()[name])]
    assert differing == ["1.weight"]


def test_a_loaded_state_continues_the_run():
    model = network()
    optimiser = MuonAdamW(model.parameters(), lr=0.01, fused=True)
    step(model, optimiser)
    resumed_model = copy.deepcopy(model)
    resumed = MuonAdamW(resumed_model.parameters(), lr=0.01, fused=True)
    resumed.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    step(model, optimiser)
    step(resumed_model, resumed)
    assert all(map(torch.equal, model.parameters(), resumed_model.parameters()))
