"""The two files with which MMDeploy's C++ SDK runs a bundle's network.

MMDeploy's own writer needs a stock test pipeline and knows nothing of FieldNet, so they come from the card.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mmagri.card import ModelCard
from mmagri.files import write_json
from mmagri.runtime.bundle import NETWORK_FILE

SDK_VERSION = "1.3.1"
_NETWORK = "network"
_COMPONENTS = {"boxes": "ResizeBBox", "roi_masks": "ResizeInstanceMask", "semantic": "ResizeMask"}
_META_KEYS = ["ori_shape", "img_shape", "pad_shape", "scale_factor"]


def write_sdk_files(folder: Path, card: ModelCard) -> None:
    """Writes nothing for a model whose channels the SDK cannot read, or whose outputs it cannot decode."""
    if card.output not in _COMPONENTS or card.preparation.channels != ("rgb",):
        return
    network = {"name": _NETWORK, "net": NETWORK_FILE, "weights": "", "backend": "onnxruntime"}
    network_info = network | {"precision": "FP32", "batch_size": 1, "dynamic_shape": True}
    task = "Segmentor" if card.output == "semantic" else "Detector"
    write_json(
        folder / "deploy.json",
        {"version": SDK_VERSION, "task": task, "models": [network_info], "customs": []},
    )
    tasks = [_preprocess(card), _infer(card), _postprocess(card)]
    write_json(
        folder / "pipeline.json", {"pipeline": {"input": ["img"], "output": ["post_output"], "tasks": tasks}}
    )


def _preprocess(card: ModelCard) -> dict[str, Any]:
    settings = card.preparation
    # The SDK would stretch a segmentor's padding over the frame, so that graph pads and crops by itself.
    padding = [] if card.output == "semantic" else [{"type": "Pad", "size_divisor": settings.size_divisor}]
    return {
        "type": "Task",
        "name": "Preprocess",
        "module": "Transform",
        "input": ["img"],
        "output": ["prep_output"],
        "transforms": [
            {"type": "LoadImageFromFile"},
            {"type": "Resize", "keep_ratio": True, "size": [settings.long_side, settings.short_side]},
            {"type": "Normalize", "mean": settings.mean, "std": settings.std, "to_rgb": settings.rgb},
            *padding,
            {"type": "DefaultFormatBundle"},
            {"type": "Collect", "keys": ["img"], "meta_keys": _META_KEYS},
        ],
    }


def _infer(card: ModelCard) -> dict[str, Any]:
    network = {
        "type": "Task",
        "name": _NETWORK,
        "module": "Net",
        "is_batched": False,
        "input": ["prep_output"],
        "output": ["infer_output"],
        "input_map": {"img": "input"},
        "output_map": {"output": "probabilities"} if card.output == "semantic" else {},
    }
    if card.output != "roi_masks":
        return network
    # The SDK's mask step reads the network's outputs while they are still being copied, and so gives random
    # boxes on a busy CPU. Its box step waits for the copy, so that one runs first, and its result is unused.
    boxes = _postprocess(replace(card, output="boxes")) | {"name": "wait", "output": ["boxes"]}
    return {
        "type": "Pipeline",
        "input": ["prep_output"],
        "output": ["infer_output", "boxes"],
        "tasks": [network, boxes],
    }


def _postprocess(card: ModelCard) -> dict[str, Any]:
    params: dict[str, Any] = {"score_thr": card.score_threshold}
    if card.output == "roi_masks":
        # The key `rcnn` says that each mask covers its own box.
        params |= {"rcnn": {}, "mask_thr_binary": 0.5, "is_resize_mask": True}
    elif card.output == "semantic":
        params = {"num_classes": len(card.classes) + 1, "with_argmax": False}
    return {
        "type": "Task",
        "name": "postprocess",
        "module": "mmseg" if card.output == "semantic" else "mmdet",
        "component": _COMPONENTS[card.output],
        "params": params,
        "input": ["prep_output", "infer_output"],
        "output": ["post_output"],
    }
