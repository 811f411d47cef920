"""Muon for convolutions: it learns more from each step than Adam, and steps are what a CPU is short of.

The method is that of Jordan et al., "Muon: an optimizer for hidden layers in neural networks" (2024).
torch's own takes only matrices, and works in bfloat16, which most CPUs only emulate.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

# The published quintic, which drives every singular value towards 1.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
MIN_MATRIX_SIDE = 16


def orthogonalise(matrix: Tensor, steps: int = 5) -> Tensor:
    """`matrix` with all its singular values moved near 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = matrix.T if tall else matrix
    wide = wide / (wide.norm() + 1e-12)
    first, second, third = NEWTON_SCHULZ
    for _ in range(steps):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=second, alpha=third), wide, beta=first)
    return wide.T if tall else wide


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.AdamW):
    """Orthogonalised momentum for full convolutions; AdamW for depthwise ones, norms, biases and outputs.

    Updates are scaled to the size of AdamW's, so one learning rate serves both.
    """

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.0, momentum: float = 0.9) -> None:
        super().__init__(params, lr=lr, betas=(0.9, 0.99), weight_decay=weight_decay)
        self.momentum = momentum

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim > 1 and min(weight.shape[:2]) >= MIN_MATRIX_SIDE:
                    self._step_matrix(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None  # so that AdamW passes it over
        return super().step(closure)

    def _step_matrix(self, weight: Tensor, gradient: Tensor, lr: float, weight_decay: float) -> None:
        state = self.state[weight]
        if not state:
            # AdamW expects a step count in every state that it loads.
            state.update(step=torch.zeros(()), velocity=torch.zeros_like(weight))
        velocity = state["velocity"].lerp_(gradient, 1 - self.momentum)
        update = orthogonalise(gradient.lerp(velocity, self.momentum).flatten(1))
        weight.mul_(1 - lr * weight_decay)
        weight.add_(update.reshape(weight.shape), alpha=-0.2 * lr * math.sqrt(max(update.shape)))
