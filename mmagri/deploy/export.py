"""A model to an ONNX file, through MMDeploy. The graph's outputs are those of `networks.TorchNetwork`."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from mmengine import Config
from mmengine.registry import DefaultScope
from torch import Tensor, nn

from mmagri.card import ModelCard, Output
from mmagri.deploy.networks import TorchNetwork, class_probabilities, scope_of, whole_image
from mmagri.errors import InputError
from mmagri.files import write_bytes
from mmagri.models.detectors.fieldnet import FieldNet
from mmagri.upstream.configs import config_folder

# Post-processing keys of a deploy config, and the keys of a model's `test_cfg` that mean the same.
_TEST_SETTINGS = {
    "score_threshold": "score_thr",
    "confidence_threshold": "conf_thr",
    "max_output_boxes_per_class": "max_per_img",
    "keep_top_k": "max_per_img",
    "pre_top_k": "nms_pre",
}


class _Graph(nn.Module):
    """What is traced. A detector's `forward` works this way only under MMDeploy's rewrites."""

    def __init__(self, model: nn.Module, output: Output) -> None:
        super().__init__()
        self.model = model
        self.output = output

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        if isinstance(self.model, FieldNet):
            return tuple(self.model(image, mode="predict").values())
        if self.output == "semantic":
            return (class_probabilities(self.model, image),)
        dets, labels, *masks = self.model(image, [whole_image((image.shape[2], image.shape[3]))])
        if self.output == "full_masks":
            masks = [masks[0].float() > _test_settings(self.model).get("mask_thr_binary", 0.5)]
        # The rewrites pad their results with rows of score 0.
        real = (dets[0, :, 4] > 0).nonzero()[:, 0]
        return tuple(values.index_select(1, real) for values in (dets, labels.long(), *masks))


def _test_settings(detector: nn.Module) -> dict:
    settings = getattr(detector, "test_cfg", None) or {}
    return settings.get("rcnn", settings)


def _deploy_config(model: nn.Module, output: Output) -> Config:
    folder = config_folder() / "deploy"
    if output == "semantic" or isinstance(model, FieldNet):
        return Config.fromfile(folder / "onnxruntime_dynamic.py")
    config = Config.fromfile(folder / "detection_onnxruntime_dynamic.py")
    settings = _test_settings(model)
    post_processing = config.codebase_config.post_processing
    post_processing.update({ours: settings[key] for ours, key in _TEST_SETTINGS.items() if key in settings})
    post_processing.update(settings.get("nms") or {}, export_postprocess_mask=output == "full_masks")
    return config


@contextmanager
def _quiet() -> Iterator[None]:
    """Tracing warns of every Python condition, and MMDeploy of every rewrite that it has no use for."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)


def _trace(model: nn.Module, output: Output, example: np.ndarray, output_names: list[str]) -> bytes:
    from mmdeploy.apis.onnx import export

    from mmagri.upstream.rewrites import BACKEND

    config = _deploy_config(model, output)
    with tempfile.TemporaryDirectory() as folder, DefaultScope.overwrite_default_scope(scope_of(output)):
        export(
            _Graph(model, output).eval(),
            torch.from_numpy(example),
            f"{folder}/model",
            backend=BACKEND,
            context_info={"deploy_cfg": config},
            input_names=config.onnx_config.input_names,
            output_names=output_names,
            opset_version=config.onnx_config.opset_version,
            dynamic_axes=config.onnx_config.dynamic_axes.to_dict(),
        )
        return Path(folder, "model.onnx").read_bytes()


def _check_runs(graph: bytes, image: np.ndarray) -> None:
    """Raises if the graph has an operator that plain ONNX Runtime lacks, or is tied to its traced size."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session.run(None, {"input": image})


def export_onnx(model: nn.Module, card: ModelCard, path: Path) -> None:
    """Write `model` to `path` as a graph of standard operators, with one input, "input", of any size."""
    if find_spec("mmdeploy") is None:
        raise InputError("Export needs MMDeploy. In mmagri's checkout, run: pip install '.[export]'")
    model = copy.deepcopy(model).cpu().eval()
    rng = np.random.default_rng(0)
    step = card.preparation.size_divisor
    wide = rng.standard_normal((1, 3, 8 * step, 10 * step), dtype=np.float32)
    try:
        with _quiet():
            output_names = list(TorchNetwork(model, card.output)(wide))
            graph = _trace(model, card.output, wide, output_names)
        _check_runs(graph, wide.swapaxes(2, 3).copy())
    except Exception as error:  # Tracing an unsupported model can fail in any way.
        cause = str(error).strip().partition("\n")[0][:300] or type(error).__name__
        raise InputError(
            f"This {type(model).__name__} cannot be exported to ONNX: {cause}. "
            "Run it from its checkpoint, or train a FieldNet, a Mask R-CNN or a Faster R-CNN."
        ) from error
    write_bytes(path, graph)
