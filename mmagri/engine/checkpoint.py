"""Checkpoint files: tensors and plain data, opened without running code. See docs/formats.md."""

import hashlib
import io
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors
import torch
from mmengine.config import Config

from mmagri.card import ModelCard
from mmagri.console import say
from mmagri.data.convert import refuse_inside
from mmagri.errors import InputError
from mmagri.files import write_bytes
from mmagri.upstream.data_samples import dataset_meta
from mmagri.upstream.pickles import load_plain_data

BEST_FILE = "best.pth"
LAST_FILE = "last.pth"
_TENSOR_PARTS = ("state_dict", "optimiser")

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Checkpoint:
    card: ModelCard
    weights: Tensors
    metrics: dict[str, float] = field(default_factory=dict)
    """The metrics of these weights on `val`, if they were validated."""
    training: dict[str, Any] | None = None
    """The loop's state, in a checkpoint that can be resumed."""
    optimiser: Tensors = field(default_factory=dict)
    """The optimiser's moments, by `<parameter index>.<name>`."""


@dataclass(frozen=True)
class Weights:
    """What a training can start from."""

    tensors: Tensors
    card: ModelCard | None
    """None unless mmagri wrote the file."""


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write MMEngine's layout, with nothing in it that `torch.load(weights_only=True)` refuses."""
    stored = {**checkpoint.card.to_json(), "metrics": checkpoint.metrics, "training": checkpoint.training}
    content: dict[str, Any] = {
        "meta": {"mmagri": json.dumps(stored), "dataset_meta": dataset_meta(checkpoint.card)},
        "state_dict": _on_cpu(checkpoint.weights),
        "optimiser": _on_cpu(checkpoint.optimiser),
    }
    content["meta"]["sha256"] = _checksum(content, content["meta"]["mmagri"], _TENSOR_PARTS)
    buffer = io.BytesIO()
    torch.save(content, buffer)
    try:
        write_bytes(path, buffer.getvalue())
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror or error}). What was saved before is whole: "
            "make room, and add --resume."
        ) from error


def read_checkpoint(path: Path) -> Checkpoint:
    """Open a checkpoint of any released format version. Raises InputError if it is damaged or not ours."""
    content = _read(path)
    if "mmagri" not in content["meta"]:
        raise InputError(
            f"{path} is not an mmagri checkpoint: it has weights, but no classes, job or input size. To "
            f"run it, name its config with --config. To train from it, pass --from {path}"
        )
    return _parse(content, path)


def read_weights(path: Path) -> Weights:
    """Open our checkpoints, MMDetection's and MMSegmentation's, a bare state dict, or a safetensors file."""
    content = _read(path)
    if "mmagri" in content["meta"]:
        checkpoint = _parse(content, path)
        return Weights(checkpoint.weights, checkpoint.card)
    # Several processes save their model inside a wrapper named `module`.
    tensors = {
        str(name).removeprefix("module."): value
        for name, value in content["state_dict"].items()
        if isinstance(value, torch.Tensor)
    }
    return Weights(tensors, None)


def weights_id(tensors: Tensors) -> str:
    """Return a short name for these weights, which changes if any of them does."""
    return _checksum({"state_dict": tensors}, "", ["state_dict"])[:16]


def _on_cpu(tensors: Mapping[str, torch.Tensor]) -> Tensors:
    # A copy, since torch saves the whole storage behind a view.
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }


def _checksum(content: Mapping[str, Any], text: str, parts: Sequence[str]) -> str:
    """Return the SHA-256 of `text`, and of the names, types, shapes and values of the tensors in `parts`."""
    digest = hashlib.sha256(text.encode())
    for part in parts:
        for name, tensor in content[part].items():
            digest.update(f"{part} {name} {tensor.dtype} {list(tensor.shape)}".encode())
            digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _read(path: Path) -> dict[str, Any]:
    """Return the file in MMEngine's layout, with a `meta` and a `state_dict`."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name a checkpoint, such as {BEST_FILE} in a work folder.")
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"  # the header's length, and then its JSON
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = _read_safetensors(path) if is_safetensors else load_plain_data(path)
        layout = content if "state_dict" in content else {"state_dict": content}
        return {**layout, "meta": dict(layout.get("meta") or {}), "state_dict": dict(layout["state_dict"])}
    except Exception as error:  # a damaged file can fail in any way inside torch's reader
        raise InputError(
            f"{path} is truncated or damaged, or is not an mmagri checkpoint. A file that holds pickled "
            "objects is refused too, since they can run code. Copy it again, or name a file of tensors."
        ) from error


def _read_safetensors(path: Path) -> dict[str, Any]:
    with safetensors.safe_open(path, framework="pt") as file:
        meta = file.metadata() or {}
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
    if "mmagri" not in meta:
        return {"state_dict": tensors}
    parts: dict[str, Tensors] = {"weights": {}, "optimiser": {}}
    for key, tensor in tensors.items():
        part, _, name = key.partition("/")
        parts[part][name] = tensor
    return {"meta": meta, "state_dict": parts["weights"], "optimiser": parts["optimiser"]}


def _parse(content: dict[str, Any], path: Path) -> Checkpoint:
    meta = content["meta"]
    damaged = InputError(f"{path} is damaged or was edited: its checksum does not match. Copy it again.")
    try:
        stored = json.loads(meta["mmagri"])
        card = ModelCard.from_json(stored, path)
        has_checksum = stored["format_version"] > 1 or "sha256" in meta
        if has_checksum and meta["sha256"] != _checksum(content, meta["mmagri"], _TENSOR_PARTS):
            raise damaged
        card = replace(card, weights_id=weights_id(content["state_dict"]))
        return Checkpoint(
            card, content["state_dict"], stored["metrics"], stored["training"], content["optimiser"]
        )
    except (json.JSONDecodeError, AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise damaged from error


@dataclass(frozen=True)
class WorkFolder:
    path: Path
    resumes: bool
    load_from: str | None
    """The checkpoint to resume, or else the one to fine-tune."""


def claim_work_folder(
    config: Config, path: Path | None, resume: bool | Path, data: Path | None
) -> WorkFolder:
    """Decide where a run is written and what it starts from, so that no earlier run is lost.

    `resume` is True for the folder's own `last.pth`.
    """
    path = path or Path(config.get("work_dir") or Path("work_dirs", Path(config.filename).stem))
    if data is not None:
        refuse_inside(path, data, option="--work-dir")
    last, wanted = path / LAST_FILE, bool(resume or config.get("resume"))
    if "://" in str(config.get("load_from")):
        raise InputError(f"load_from = {config.load_from} is an address. Download it, and name the file.")
    if config.get("resume") and config.get("load_from") and not (resume or last.exists()):
        resume = Path(config.load_from)  # MMEngine's way to name the checkpoint to resume
    source = resume if isinstance(resume, Path) else last
    if last.exists() and wanted and source.resolve() == last.resolve():
        return WorkFolder(path, True, str(last))
    if last.exists() or (path / BEST_FILE).exists():
        fix = "Use --resume alone, or another --work-dir" if last.exists() else "Name another --work-dir"
        raise InputError(f"{path} already holds a run. {fix}.")
    if isinstance(resume, Path):
        return WorkFolder(path, True, str(resume))
    if wanted:
        say(f"{path} has no {LAST_FILE}, so training starts from the beginning.")
    return WorkFolder(path, False, config.get("load_from"))
