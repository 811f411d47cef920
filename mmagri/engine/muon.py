"""An optimiser that learns more than AdamW from the few steps that a CPU affords."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from mmengine.dist import get_world_size
from mmengine.registry import OPTIMIZERS
from torch import Tensor

from mmagri.models.layers.bfloat16 import has_bfloat16

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
MIN_CHANNELS = 24
"""Narrower convolutions are depthwise ones, or a network's first and last, which Muon does not suit."""


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for the convolutions that mix channels, and AdamW for all other weights.

    Muon steps along the orthogonalised momentum, so that weak directions are learnt as fast as strong ones.
    A step's root mean square is `lr * muon_scale`. Torch's own Muon takes no convolutions, and always
    computes in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, params: Any, muon_scale: float = 0.4, momentum: float = 0.9, **adamw: Any) -> None:
        super().__init__(params, **adamw)
        self.muon_scale, self.momentum = muon_scale, momentum
        # Or mixed precision would leave the unscaling, and the skipping of overflows, to fused AdamW alone.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Weights are stepped in batches, since a small network's time goes to the number of calls."""
        given_groups, self.param_groups = self.param_groups, _merged(self.param_groups)
        try:
            for group in self.param_groups:
                by_shape = defaultdict(list)
                for weight in group["params"]:
                    if weight.grad is not None and weight.ndim == 4 and min(weight.shape[:2]) >= MIN_CHANNELS:
                        by_shape[weight.shape].append(weight)
                for weights in by_shape.values():
                    self._muon_step(weights, group["lr"], group["weight_decay"])
            return super().step(closure)
        finally:
            self.param_groups = given_groups

    def _muon_step(self, weights: list[Tensor], lr: float, weight_decay: float) -> None:
        directions = []
        for weight in weights:
            state, gradient = self.state[weight], weight.grad
            assert gradient is not None
            if not state:  # AdamW expects a `step` in every state that it loads
                state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
            state["exp_avg"].lerp_(gradient, 1 - self.momentum)
            directions.append(gradient.lerp_(state["exp_avg"], self.momentum).flatten(1))
            weight.grad = None  # so that AdamW passes over it
        updates = orthogonalised(torch.stack(directions))
        length = lr * self.muon_scale * max(updates.shape[1:]) ** 0.5
        for weight, update in zip(weights, updates, strict=True):
            weight.mul_(1 - lr * weight_decay).sub_(update.reshape(weight.shape), alpha=length)


def _merged(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the groups that have the same settings. MMEngine makes a group of each tensor."""
    merged: dict[tuple[Any, ...], dict[str, Any]] = {}
    for group in groups:
        settings = group["lr"], group["weight_decay"], tuple(group["betas"]), group["eps"]
        merged.setdefault(settings, group | {"params": []})["params"] += group["params"]
    return list(merged.values())


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return `matrices` (N, rows, columns) with their singular vectors, and singular values of roughly 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    # Processes on unlike machines must take the very same step.
    if has_bfloat16(matrices.device) and get_world_size() == 1:
        matrices = matrices.bfloat16()
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices.float()
