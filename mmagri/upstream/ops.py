"""`mmcv._ext` without a compiler.

mmdet and mmseg import `mmcv.ops`, which needs the compiled module that `mmcv-lite` lacks. The operators that
common detectors call are NMS, RoIAlign and, on a GPU, the focal loss. torchvision has all three. The
signatures here are those that `mmcv.ops` calls. `mmagri/__init__.py` installs this when it is first needed.
"""

from collections.abc import Callable
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

import torch
import torchvision
from torch import Tensor

from mmagri.errors import InputError

_AVERAGE_POOLING = 1


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Indices of the boxes kept, best first. With `offset=1`, a box's width is x2 - x1 + 1."""
    boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(boxes, scores.float(), iou_threshold)


def roi_align_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Fill `output` (K, C, h, w) from `features` (N, C, H, W) and `rois` (K, 5: image, x1, y1, x2, y2)."""
    if pool_mode != _AVERAGE_POOLING:
        _missing("roi_align_forward with pool_mode='max'")()
    rois = rois.to(features.dtype)
    pooled = torch.ops.torchvision.roi_align(
        features, rois, spatial_scale, aligned_height, aligned_width, sampling_ratio, aligned
    )
    output.copy_(pooled)


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Fill `grad_input` (N, C, H, W) from `grad_output` (K, C, h, w)."""
    gradient = torch.ops.torchvision._roi_align_backward(
        grad_output,
        rois.to(grad_output.dtype),
        spatial_scale,
        aligned_height,
        aligned_width,
        *grad_input.shape,
        sampling_ratio,
        aligned,
    )
    grad_input.copy_(gradient)


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, *, gamma: float, alpha: float
) -> None:
    """Fill `output` (N, C) from `logits` (N, C) and `labels` (N,), where label C is the background."""
    output.copy_(_focal_loss(logits, labels, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_input: Tensor, *, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        leaf = logits.detach().requires_grad_()
        grad_input.copy_(torch.autograd.grad(_focal_loss(leaf, labels, weight, gamma, alpha).sum(), leaf)[0])


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    if weight.numel():
        _missing("sigmoid_focal_loss with class weights")()
    targets = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
    return torchvision.ops.sigmoid_focal_loss(logits.float(), targets.float(), alpha, gamma)


def _missing(name: str) -> Callable[..., NoReturn]:
    def operator(*args: object, **kwargs: object) -> NoReturn:
        raise InputError(
            f"This model needs mmcv's compiled operator {name}, and mmcv-lite is installed. "
            "Choose a model without it, or replace mmcv-lite with a compiled mmcv 2.1."
        )

    return operator


class _Operators(ModuleType):
    """`mmcv.ops` asserts on import that every operator exists, so missing ones fail only when called."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)
        return _missing(name)


class OperatorLoader(Loader):
    """Makes the module that stands in for `mmcv._ext`."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Operators(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        for operator in (
            nms,
            roi_align_forward,
            roi_align_backward,
            sigmoid_focal_loss_forward,
            sigmoid_focal_loss_backward,
        ):
            setattr(module, operator.__name__, operator)
