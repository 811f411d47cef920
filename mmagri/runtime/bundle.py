"""A bundle: a folder with an ONNX network and its card. A stored format: see docs/formats.md."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmagri.card import ModelCard
from mmagri.errors import InputError
from mmagri.files import write_bytes
from mmagri.runtime.backends import Backend
from mmagri.runtime.predictor import Network

CARD_FILE = "mmagri.json"
COMPARISON_FILE = "comparison.json"
NETWORK_FILE = "end2end.onnx"
STEM_FOLDER = "stem"


def seal_bundle(folder: Path, card: ModelCard, int8: bool = False, prefer_openvino: bool = False) -> None:
    """Write the card, tied by checksums to the network beside it and to any stem bundle inside."""
    stem_card = folder / STEM_FOLDER / CARD_FILE
    stored = {
        "network_sha256": _checksum(folder / NETWORK_FILE),
        "stem_sha256": _checksum(stem_card) if stem_card.exists() else None,
        "int8": int8,
        "prefer_openvino": prefer_openvino,
        **card.to_json(),
    }
    stored["card_sha256"] = _card_checksum(stored)
    write_bytes(folder / CARD_FILE, json.dumps(stored, indent=1).encode())


def copy_bundle(source: Path, folder: Path, card: ModelCard) -> None:
    """Fill `folder` with the network of the bundle `source`, and another card."""
    stored = json.loads((source / CARD_FILE).read_bytes())
    shutil.copyfile(source / NETWORK_FILE, folder / NETWORK_FILE)
    seal_bundle(folder, card, bool(stored.get("int8")), bool(stored.get("prefer_openvino")))


def stem_folder(folder: Path) -> Path | None:
    """The stem bundle inside a bundle that `open_bundle` accepts, if it was exported with one."""
    expected, stem = json.loads((folder / CARD_FILE).read_bytes()).get("stem_sha256"), folder / STEM_FOLDER
    if expected and not ((stem / CARD_FILE).is_file() and _checksum(stem / CARD_FILE) == expected):
        raise InputError(f"{stem} is missing, or belongs to another bundle. Copy the whole bundle again.")
    return stem if expected else None


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _card_checksum(stored: dict[str, Any]) -> str:
    """Hash the values and not the text, so that other line ends or indents do no harm."""
    values = {key: value for key, value in stored.items() if key != "card_sha256"}
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def open_bundle(folder: Path, backend: Backend) -> tuple[ModelCard, Network]:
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
    has_checksum = stored["format_version"] > 1 or "card_sha256" in stored
    if has_checksum and stored.get("card_sha256") != _card_checksum(stored):
        raise InputError(
            f"{card_path} is damaged or was edited: its checksum does not match. Copy the bundle again. To "
            "change its behaviour, use --settings or --score-threshold."
        )
    graph = network_path.read_bytes()
    if hashlib.sha256(graph).hexdigest() != stored.get("network_sha256"):
        raise InputError(f"{network_path} is truncated, or belongs to another bundle. Copy the bundle again.")
    card = replace(card, weights_id=card.weights_id or stored["network_sha256"][:16])
    try:
        return card, backend.open(graph, bool(stored.get("int8")), bool(stored.get("prefer_openvino")))
    except Exception as error:  # the libraries' errors share no other base
        raise InputError(
            f"The back end {backend.name} cannot load {network_path}: {str(error).strip()[-600:]}\n"
            "Choose another back end, or export the model again."
        ) from error
