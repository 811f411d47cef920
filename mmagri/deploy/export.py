"""A model to an ONNX file, through MMDeploy. The graph's outputs are those of `networks.TorchNetwork`."""

import copy
import logging
import math
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from mmengine import Config
from mmengine.registry import DefaultScope
from torch import Tensor, nn

from mmagri.card import ModelCard, Output
from mmagri.engine.networks import TorchNetwork, class_probabilities, scope_of, slides, whole_image
from mmagri.errors import InputError
from mmagri.files import write_bytes
from mmagri.models.detectors.fieldnet import FieldNet
from mmagri.runtime.backends import Backend
from mmagri.upstream.configs import config_folder

MIN_OPSET = 16
_BACKENDS = {"onnxruntime": "cpu", "openvino": "openvino", "tensorrt": "tensorrt"}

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

    def __init__(self, model: nn.Module, card: ModelCard) -> None:
        super().__init__()
        self.model = model
        self.output = card.output
        self.size_divisor = card.preparation.size_divisor

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        if self.output == "semantic":
            return (self._segment(image),)
        if isinstance(self.model, FieldNet):
            return tuple(self.model(image, mode="predict").values())
        dets, labels, *masks = self.model(image, [whole_image((image.shape[2], image.shape[3]))])
        if self.output == "full_masks":
            masks = [masks[0].float() > _test_settings(self.model).get("mask_thr_binary", 0.5)]
        # The rewrites pad with any number of rows of score 0. One is kept: MMDeploy's SDK crashes on none.
        real = (dets[0, :, 4] > 0).nonzero()[:, 0]
        return tuple(
            torch.cat([values.index_select(1, real), torch.zeros_like(values[:, :1])], dim=1)
            for values in (dets, labels.long(), *masks)
        )

    def _segment(self, image: Tensor) -> Tensor:
        """Of the input's own size, whatever it is: MMDeploy's SDK cannot take padding off a map."""
        height, width = image.shape[2:]
        step = self.size_divisor
        padded = nn.functional.pad(image, (0, (step - width % step) % step, 0, (step - height % step) % step))
        if isinstance(self.model, FieldNet):
            return self.model(padded, mode="predict")["probabilities"][:, :, :height, :width]
        return class_probabilities(self.model, padded)[:, :, :height, :width]


def _test_settings(detector: nn.Module) -> dict:
    settings = getattr(detector, "test_cfg", None) or {}
    return settings.get("rcnn", settings)


def without_thresholds(detector: nn.Module) -> nn.Module:
    """A copy that keeps its best detections however low they score."""
    detector = copy.deepcopy(detector)
    for settings in map(_test_settings, detector.modules()):
        settings.update({key: 0.0 for key in ("score_thr", "conf_thr") if key in settings})
    return detector


def _fitted_config(config: Config, model: nn.Module, output: Output) -> Config:
    config, settings = copy.deepcopy(config), _test_settings(model)
    config.backend_config = {"type": "onnxruntime"}  # every back end runs this one's graph
    post_processing = config.codebase_config.post_processing
    post_processing.update({ours: settings[key] for ours, key in _TEST_SETTINGS.items() if key in settings})
    post_processing.update(settings.get("nms") or {}, export_postprocess_mask=output == "full_masks")
    return config


@contextmanager
def quiet() -> Iterator[None]:
    """Tracing warns of every Python condition, and MMDeploy of every rewrite that it has no use for."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)


def _trace(model: nn.Module, card: ModelCard, config: Config, example: np.ndarray) -> bytes:
    from mmdeploy.apis.onnx import export

    from mmagri.upstream.rewrites import BACKEND

    config = _fitted_config(config, model, card.output)
    output_names = list(TorchNetwork(model, card.output)(example))
    with tempfile.TemporaryDirectory() as folder, DefaultScope.overwrite_default_scope(scope_of(card.output)):
        export(
            _Graph(model, card).eval(),
            torch.from_numpy(example),
            f"{folder}/model",
            backend=BACKEND,
            context_info={"deploy_cfg": config},
            input_names=config.onnx_config.input_names,
            output_names=output_names,
            opset_version=config.onnx_config.opset_version,
            dynamic_axes={"input": config.onnx_config.dynamic_axes.input.to_dict()},
        )
        return Path(folder, "model.onnx").read_bytes()


def export_onnx(model: nn.Module, card: ModelCard, path: Path, config: Config | None = None) -> None:
    """Write `model` to `path` as a graph of standard operators, with one input, "input", of any size."""
    if find_spec("mmdeploy") is None:
        raise InputError("Export needs MMDeploy. In mmagri's checkout, run: pip install '.[export]'")
    if slides(model):
        raise InputError(
            "This model has test_cfg.mode='slide', whose windows cannot be exported for frames of any size. "
            "Add --config with a config that has model.test_cfg.mode='whole'."
        )
    model = copy.deepcopy(model).cpu().eval()
    rng = np.random.default_rng(0)
    step = math.lcm(card.preparation.size_divisor, 32)
    wide = rng.standard_normal((1, card.preparation.input_channels, 8 * step, 10 * step), dtype=np.float32)
    try:
        with quiet():
            graph = _trace(model, card, config or read_deploy_config(), wide)
        # Fails on an operator that plain ONNX Runtime lacks, or if the graph is tied to its traced size.
        Backend("cpu", threads=1).open(graph)(wide.swapaxes(2, 3).copy())
    except Exception as error:  # Tracing an unsupported model can fail in any way.
        cause = str(error).strip().partition("\n")[0][:300] or type(error).__name__
        raise InputError(
            f"This {type(model).__name__} cannot be exported to ONNX: {cause}. "
            "Run it from its checkpoint, or train a FieldNet, a Mask R-CNN or a Faster R-CNN."
        ) from error
    write_bytes(path, graph)


def read_deploy_config(path: Path | None = None) -> Config:
    """Return the default deploy config, in MMDeploy's form, with what `path` changes. See configs/deploy/."""
    folder = config_folder() / "deploy"
    config = Config.fromfile(folder / "onnxruntime_dynamic.py")
    if path is None:
        return config
    try:
        given = Config.fromfile(path)
        kind = given.backend_config.type
        config.merge_from_dict(given.to_dict(), allow_list_keys=False)
        onnx = config.onnx_config
        fits = (
            onnx.opset_version >= MIN_OPSET and onnx.input_names == ["input"] and not onnx.get("input_shape")
        )
    except Exception as error:  # a config is the user's own program, and can fail in any way
        raise InputError(f"{path} is not a deploy config ({error}). Name one from {folder}.") from error
    if kind not in _BACKENDS or not fits:
        raise InputError(
            f"{path} cannot make a bundle, which needs opset {MIN_OPSET} or later, one input named `input` "
            f"with no fixed shape, and a back end among {', '.join(_BACKENDS)}. Inherit a config in {folder}."
        )
    return config


def backend_of(config: Config) -> str:
    """The name in `runtime.backends` of what the bundle is compared on."""
    settings = config.backend_config
    is_half = settings.type == "tensorrt" and settings.get("common_config", {}).get("fp16_mode")
    return "tensorrt-fp16" if is_half else _BACKENDS[settings.type]
