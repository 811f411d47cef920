"""What the processes of one training must agree on. "The first" is the process of rank 0."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from mmengine.config import Config
from mmengine.dist import all_reduce, broadcast, broadcast_object_list, is_main_process
from torch import nn

from mmagri.console import silence
from mmagri.errors import InputError
from mmagri.upstream.distributed import join_processes

Value = TypeVar("Value")


@contextmanager
def process_group(config: Config, launcher: str) -> Iterator[None]:
    """Only the first process speaks and writes, so machines need share no folder."""
    config.launcher = launcher
    if launcher == "none":
        yield
        return
    if launcher != "pytorch" or "RANK" not in os.environ:
        raise InputError(
            f"--launcher {launcher}: start several processes with tools/dist_train.sh or torchrun."
        )
    join_processes(launcher, (config.get("env_cfg") or {}).get("dist_cfg", {}))
    config.randomness = {"seed": None, "diff_rank_seed": True, **(config.get("randomness") or {})}
    if not is_main_process():
        silence()
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def from_first(work: Callable[[], Value]) -> Value:
    """Run `work` in the first process. All get its result, or its `InputError`."""
    outcome: list[Any] = [None, None]
    if is_main_process():
        try:
            outcome[0] = work()
        except InputError as error:
            outcome[1] = error
    broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


def first_value(number: float) -> float:
    """The first process's value. Clocks differ, and all must stop and validate at the same step."""
    broadcast(value := torch.tensor(number, dtype=torch.float64))
    return value.item()


def means(*numbers: float) -> list[float]:
    all_reduce(values := torch.tensor(numbers, dtype=torch.float64), "mean")
    return values.tolist()


def broadcast_buffers(model: nn.Module) -> None:
    """Each process has its own batch statistics, and the first's are those that are saved."""
    for buffer in model.buffers():
        broadcast(buffer)
