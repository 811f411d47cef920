"""A bundle: a folder with an ONNX network and its card. A stored format: see docs/formats.md."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import onnxruntime

from mmagri.card import ModelCard
from mmagri.errors import InputError
from mmagri.files import write_bytes

CARD_FILE = "mmagri.json"
NETWORK_FILE = "end2end.onnx"
STEM_FOLDER = "stem"


class OnnxNetwork:
    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # A thread that spins between frames takes a core from the masks and the geometry.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if hasattr(os, "sched_getaffinity"):  # ONNX Runtime's own count ignores taskset and containers
            options.intra_op_num_threads = len(os.sched_getaffinity(0))
        # A graph can name other files as its weights. Nothing lies below this path, so none is read.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self._names, self._session.run(None, {"input": batch}), strict=True))


def seal_bundle(folder: Path, card: ModelCard) -> None:
    """Write the card, tied by checksums to the network beside it and to any stem bundle inside."""
    stem_card = folder / STEM_FOLDER / CARD_FILE
    stored = {
        "network_sha256": _checksum(folder / NETWORK_FILE),
        "stem_sha256": _checksum(stem_card) if stem_card.exists() else None,
        **card.to_json(),
    }
    write_bytes(folder / CARD_FILE, json.dumps(stored, indent=1).encode())


def stem_folder(folder: Path) -> Path | None:
    """The stem bundle inside a bundle that `open_bundle` accepts, if it was exported with one."""
    expected, stem = json.loads((folder / CARD_FILE).read_bytes()).get("stem_sha256"), folder / STEM_FOLDER
    if expected and not ((stem / CARD_FILE).is_file() and _checksum(stem / CARD_FILE) == expected):
        raise InputError(f"{stem} is missing, or belongs to another bundle. Copy the whole bundle again.")
    return stem if expected else None


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def open_bundle(folder: Path) -> tuple[ModelCard, OnnxNetwork]:
    card_path, network_path = folder / CARD_FILE, folder / NETWORK_FILE
    for path in (card_path, network_path):
        if not path.is_file():
            raise InputError(
                f"{folder} is not a bundle: it has no {path.name}. Name a checkpoint (best.pth) or a "
                "folder made by `mmagri export`."
            )
    try:
        stored = json.loads(card_path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{card_path} is not valid JSON ({error}). Copy the bundle again.") from error
    card = ModelCard.from_json(stored, card_path)
    graph = network_path.read_bytes()
    if hashlib.sha256(graph).hexdigest() != stored.get("network_sha256"):
        raise InputError(f"{network_path} is truncated, or belongs to another bundle. Copy the bundle again.")
    try:
        return card, OnnxNetwork(graph)
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise InputError(
            f"ONNX Runtime {onnxruntime.__version__} cannot load {network_path}: {error} Export it again."
        ) from error
