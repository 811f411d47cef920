"""Any timm network as a backbone."""

import logging
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

import timm
import torch
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import nn
from typing_extensions import Self

from mmagri.errors import InputError

# timm warns that the classifier's weights go unused, which is what a backbone is.
logging.getLogger("timm").addHandler(logging.NullHandler())


def timm_normalisation(name: str) -> tuple[list[float], list[float]]:
    """The RGB mean and standard deviation, on the 0-255 scale, that `name` was trained with."""
    settings = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    if settings is None:
        raise InputError(f"timm has no model named {name!r}. Take a name from timm.list_models().")
    return [255 * value for value in settings.mean], [255 * value for value in settings.std]


def _flat(name: str) -> str:
    """timm's feature networks wrap the model as `model`, or flatten dots in its names to underscores."""
    return name.removeprefix("model.").replace(".", "_")


class TimmNetwork(BaseModule):
    """Holds the `network` that `timm.create_model(name, **form)` builds.

    Building one reads nothing: `init_weights` fetches the pretrained weights, from Hugging Face or from
    `weights_file`.
    """

    def __init__(self, name: str, pretrained: bool, weights_file: str | None, **form: Any) -> None:
        super().__init__()
        self.name, self.pretrained, self.weights_file, self._form = name, pretrained, weights_file, form
        self.network = cast(Any, timm.create_model(name, **form))

    def init_weights(self) -> None:
        if not self.pretrained:
            return
        if self.weights_file:
            self._check_weights_file(self.weights_file)
        overlay = {"file": self.weights_file} if self.weights_file else None
        try:
            source = timm.create_model(
                self.name, pretrained=True, pretrained_cfg_overlay=overlay, **self._form
            )
        except Exception as error:  # the hub's client raises errors of several unrelated libraries
            raise InputError(
                f"Cannot get the weights of {self.name} ({str(error).splitlines()[0]}). Connect to "
                "huggingface.co, or pass --cfg-options model.backbone.weights_file=model.safetensors "
                "(in an ICNet, model.backbone.backbone_cfg; for a transformer, model.guide.encoder)."
            ) from error
        weights = source.state_dict()
        self.network.load_state_dict({name: weights[name] for name in self.network.state_dict()})

    def _check_weights_file(self, path: str) -> None:
        """timm leaves a feature network's weights random, without a word, where the file has other names."""
        if not Path(path).is_file():
            raise InputError(f"{path}: no such weights file for the backbone.")
        try:
            stored = {_flat(name) for name in timm.models.load_state_dict(path)}
        except Exception as error:  # a damaged file can fail in any way inside torch's reader
            raise InputError(f"{path} is damaged, or is not a file of tensors. Copy it again.") from error
        if missing := [name for name, _ in self.network.named_parameters() if _flat(name) not in stored]:
            raise InputError(
                f"{path} is not timm's file for {self.name}: it lacks {len(missing)} weights, {missing[0]} "
                "first. For the weights of a whole model, use load_from."
            )


@MODELS.register_module()
class TimmBackbone(TimmNetwork):
    """Feature maps at `out_strides`.

    Layers whose output has stride `frozen_stride` or less keep their pretrained weights.
    Beyond the stride `dilate_beyond`, layers dilate in place of striding; they keep their strides as names.
    `drop_later_stages` leaves out the stages of a MobileNet or EfficientNet that follow the last map.
    """

    def __init__(
        self,
        name: str,
        out_strides: Sequence[int] = (4, 8, 16, 32),
        pretrained: bool = True,
        weights_file: str | None = None,
        norm_eval: bool = False,
        frozen_stride: int = 0,
        dilate_beyond: int | None = None,
        drop_later_stages: bool = False,
    ) -> None:
        dilation: dict[str, Any] = {"output_stride": dilate_beyond} if dilate_beyond else {}
        super().__init__(name, pretrained, weights_file, features_only=True, **dilation)
        strides = self.network.feature_info.reduction()
        if dilate_beyond:
            strides = list(accumulate(strides, lambda before, stride: max(stride, 2 * before)))
        self._strides = strides
        if missing := set(out_strides) - set(strides):
            raise InputError(f"The backbone {name!r} has strides {strides}, and not {sorted(missing)}.")
        self.out_indices = [strides.index(stride) for stride in out_strides]
        self.out_channels = [self.network.feature_info.channels()[index] for index in self.out_indices]
        if drop_later_stages and hasattr(self.network, "blocks"):
            del self.network.blocks[self.network.feature_info.get("stage", max(self.out_indices)) :]
        # Random weights are never frozen, and have no statistics worth keeping.
        self.norm_eval = norm_eval and pretrained
        frozen = self._layers_up_to(frozen_stride) if pretrained else []
        for layer in frozen:
            layer.requires_grad_(False)
        # By name, since the conversion to SyncBN replaces the layers.
        self._frozen = [name for name, layer in self.network.named_modules() if layer in frozen]

    def _layers_up_to(self, stride: int) -> list[nn.Module]:
        stages = self.network.feature_info.get_dicts()[: sum(own <= stride for own in self._strides)]
        if not stages:
            return []
        # timm registers layers in the order they run, and flattens dots to underscores in some wrappers.
        last = stages[-1]["module"].replace(".", "_") + "_"
        leaves = [item for item in self.network.named_modules() if not list(item[1].children())]
        inside = [i for i, (name, _) in enumerate(leaves) if f"{name}.".replace(".", "_").startswith(last)]
        end = leaves[inside[-1]][1]
        layers = list(self.network.modules())
        return [layer for layer in layers[: layers.index(end) + 1] if list(layer.parameters(recurse=False))]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in (
            self.network.modules() if self.norm_eval else map(self.network.get_submodule, self._frozen)
        ):
            if isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm):
                layer.eval()
        return self

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        features = self.network(images)
        return tuple(features[index] for index in self.out_indices)

    def first_output(self, images: torch.Tensor) -> torch.Tensor:
        """The first of `forward`'s maps, without running the layers after it."""
        last = self.network.feature_info.module_name()[self.out_indices[0]].replace(".", "_")
        for name, layer in self._layers_in_order():
            images = layer(images)
            if name == last:
                return images
        raise InputError(f"The backbone {self.name!r} cannot be run in part. Use a MobileNet or a ResNet.")

    def _layers_in_order(self) -> Iterator[tuple[str, nn.Module]]:
        for name, child in self.network.named_children():
            if name == "blocks":  # the MobileNets and EfficientNets keep all their stages in one
                yield from ((f"{name}_{index}", stage) for index, stage in child.named_children())
            else:
                yield name, child


def channels_last(images: torch.Tensor) -> torch.Tensor:
    """Return the images in the memory layout in which convolutions run fastest.

    Later maps inherit the layout, so oneDNN and cuDNN need not reorder them. ONNX has no layouts.
    """
    return images if torch.jit.is_tracing() else images.contiguous(memory_format=torch.channels_last)
