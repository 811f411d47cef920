"""Checkpoints: tensors and JSON in one safetensors file. A stored format: see docs/formats.md."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from mmagri.card import ModelCard
from mmagri.errors import InputError
from mmagri.files import write_bytes

BEST_FILE = "best.pth"
LAST_FILE = "last.pth"


@dataclass(frozen=True)
class Checkpoint:
    card: ModelCard
    weights: dict[str, torch.Tensor]
    metrics: dict[str, float] = field(default_factory=dict)
    """Of these weights on `val`, where they were validated."""
    training: dict[str, Any] | None = None
    """The loop's state, in a checkpoint that can be resumed."""
    optimiser: dict[str, torch.Tensor] = field(default_factory=dict)
    """By `<parameter index>.<name>`."""


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for group, named in (("weights", checkpoint.weights), ("optimiser", checkpoint.optimiser))
        for name, tensor in named.items()
    }
    stored = {**checkpoint.card.to_json(), "metrics": checkpoint.metrics, "training": checkpoint.training}
    try:
        write_bytes(path, safetensors.torch.save(tensors, metadata={"mmagri": json.dumps(stored)}))
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror or error}). What was saved before is whole: "
            "make room, and add --resume."
        ) from error


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name a checkpoint, such as {BEST_FILE} in a work folder.")
    groups: dict[str, dict[str, torch.Tensor]] = {"weights": {}, "optimiser": {}}
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            stored = json.loads((file.metadata() or {})["mmagri"])
            card = ModelCard.from_json(stored, path)
            for key in file.keys():  # noqa: SIM118  # not a dict
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key)
        return Checkpoint(card, groups["weights"], stored["metrics"], stored["training"], groups["optimiser"])
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, RecursionError) as error:
        raise InputError(
            f"{path} is truncated, or is not an mmagri checkpoint. Pickled files, such as those of "
            "torch.save, are never opened, since they can run code. Name a file written by `mmagri train`."
        ) from error
