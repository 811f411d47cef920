"""An optimiser that learns more than AdamW from the few steps that a CPU affords."""

from collections.abc import Callable
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
MIN_CHANNELS = 24
"""Narrower convolutions are depthwise ones, or a network's first and last, which Muon does not suit."""


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for the convolutions that mix channels, and AdamW for all other weights.

    Muon steps along the orthogonalised momentum, so that weak directions are learnt as fast as strong ones.
    A step's root mean square is `lr * muon_scale`. Torch's own Muon takes no convolutions, and computes in
    bfloat16, which most CPUs only emulate.
    """

    def __init__(self, params: Any, muon_scale: float = 0.4, momentum: float = 0.9, **adamw: Any) -> None:
        super().__init__(params, **adamw)
        self.muon_scale, self.momentum = muon_scale, momentum
        # Or mixed precision would leave the unscaling, and the skipping of overflows, to fused AdamW alone.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim == 4 and min(weight.shape[:2]) >= MIN_CHANNELS:
                    self._muon_step(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None  # so that AdamW passes over it
        return super().step(closure)

    def _muon_step(self, weight: Tensor, gradient: Tensor, lr: float, weight_decay: float) -> None:
        state = self.state[weight]
        if not state:  # AdamW expects a `step` in every state that it loads
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
        state["exp_avg"].lerp_(gradient, 1 - self.momentum)
        update = orthogonalised(gradient.lerp(state["exp_avg"], self.momentum).flatten(1))
        weight.mul_(1 - lr * weight_decay)
        weight.sub_(update.reshape(weight.shape), alpha=lr * self.muon_scale * max(update.shape) ** 0.5)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular vectors, and with singular values of roughly 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
