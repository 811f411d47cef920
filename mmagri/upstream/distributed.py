"""Several processes, on CPUs as on GPUs.

MMEngine's start calls CUDA, its wrapper passes `device_ids`, and it keeps SyncBN, which has no CPU kernel.
"""

from collections.abc import Mapping
from typing import Any

import timm.layers
import torch
from mmengine.device import get_device
from mmengine.dist import init_dist, is_distributed
from mmengine.model import convert_sync_batchnorm, revert_sync_batchnorm
from mmengine.registry import MODEL_WRAPPERS
from torch import nn

from mmagri.errors import InputError


def join_processes(launcher: str, settings: Mapping[str, Any]) -> None:
    """`settings` is a config's `env_cfg.dist_cfg`."""
    if torch.cuda.is_available():
        init_dist(launcher, **settings)
    else:
        torch.distributed.init_process_group("gloo")


def place_model(model: nn.Module, sync_bn: str | None) -> nn.Module:
    model = model.to(get_device())
    if not (is_distributed() and torch.cuda.is_available()):
        return revert_sync_batchnorm(model)
    return with_sync_batchnorm(model, sync_bn) if sync_bn else model


def with_sync_batchnorm(model: nn.Module, implementation: str) -> nn.Module:
    """MMEngine's conversion strips the activation from timm's `BatchNormAct2d`, and timm's own keeps it."""
    if implementation == "torch":
        return timm.layers.convert_sync_batchnorm(model)
    if any(isinstance(layer, timm.layers.BatchNormAct2d) for layer in model.modules()):
        raise InputError(f"sync_bn={implementation!r} would change this timm backbone. Use sync_bn='torch'.")
    return convert_sync_batchnorm(model, implementation)


def share_gradients(model: nn.Module, settings: Mapping[str, Any] | None) -> Any:
    """What takes the training steps. `settings` is a config's `model_wrapper_cfg`."""
    if not is_distributed():
        return model
    # Frozen parts and heads that a batch does not reach have no gradient.
    defaults = {
        "type": "MMDistributedDataParallel",
        "broadcast_buffers": False,
        "find_unused_parameters": True,
    }
    return MODEL_WRAPPERS.build(defaults | dict(settings or {}), default_args={"module": model})
