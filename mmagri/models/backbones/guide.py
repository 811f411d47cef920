"""A pretrained vision transformer that gives FieldNet its coarse maps.

A leaf stalk and a peduncle look alike until one follows them to their ends. A self-supervised transformer
has learnt such context already, which a few hundred labelled photos cannot teach a small network.
"""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmagri.errors import InputError
from mmagri.models.backbones.timm import TimmNetwork
from mmagri.models.layers.bfloat16 import bfloat16_if, has_bfloat16

TOKEN_PX = 16
USUAL_FRAME_TOKENS = 35
"""Along one side."""


@MODELS.register_module()
class FrozenTransformer(TimmNetwork):
    """One of timm's plain vision transformers. Gives the tokens of its `blocks` as one map of stride 16.

    Only the blocks from `tuned_from` on learn, with stochastic depth at the rate `drop_path`.
    """

    def __init__(
        self,
        name: str,
        blocks: Sequence[int],
        pretrained: bool = True,
        weights_file: str | None = None,
        tuned_from: int | None = None,
        drop_path: float = 0.0,
    ) -> None:
        super().__init__(name, pretrained, weights_file, num_classes=0)
        network = self.network
        if type(network) is not timm.models.VisionTransformer or network.no_embed_class:
            raise InputError(
                f"{name!r} is no plain vision transformer. Use one like vit_small_patch14_dinov2."
            )
        self.blocks = sorted(blocks)
        self.out_channels = network.embed_dim * len(blocks)
        self.requires_grad_(False)
        if tuned_from is not None:
            for block in network.blocks[tuned_from : self.blocks[-1] + 1]:
                block.requires_grad_(True)
                block.drop_path1 = block.drop_path2 = timm.layers.DropPath(drop_path)

    def forward(self, images: Tensor) -> Tensor:
        """As timm's own `forward_intermediates`, but a traced graph of this takes images of any size."""
        network = self.network
        scale = network.patch_embed.patch_size[0] / TOKEN_PX
        patches = network.patch_embed.proj(
            functional.interpolate(images, scale_factor=scale, mode="bilinear")
        )
        batch, _, height, width = patches.shape
        patches = patches.float() + self._position_embedding(height, width)
        class_token = (network.cls_token + network.pos_embed[:, :1]).expand(batch, -1, -1)
        tokens = network.norm_pre(torch.cat([class_token, patches.flatten(2).transpose(1, 2)], dim=1))
        in_bfloat16 = self.training and has_bfloat16(images.device)
        kept = []
        for index, block in enumerate(network.blocks[: self.blocks[-1] + 1]):
            # A CPU's fused attention takes three times as long in bfloat16 as attention written out.
            block.attn.fused_attn = not (in_bfloat16 and images.is_cpu)
            with bfloat16_if(in_bfloat16, images.device):
                tokens = block(tokens)
            if index in self.blocks:
                kept.append(network.norm(tokens[:, 1:]))
        return torch.cat(kept, dim=2).reshape(batch, height, width, self.out_channels).permute(0, 3, 1, 2)

    def _position_embedding(self, height: int, width: int) -> Tensor:
        """A training view gets a random part of a whole frame's, so that neighbours are as alike in both."""
        rows, columns = self.network.patch_embed.grid_size
        embedding = self.network.pos_embed[:, 1:].transpose(1, 2).unflatten(2, (rows, columns))
        is_view = self.training and torch.is_grad_enabled()
        down = _resizing(torch.eye(rows, device=embedding.device), height, is_view)
        across = _resizing(torch.eye(columns, device=embedding.device), width, is_view)
        return down @ embedding @ across.T


def _resizing(identity: Tensor, new: int, is_view: bool) -> Tensor:
    """Bicubic, as a matrix (new, old): OpenVINO takes many seconds to compile a resize of all channels."""
    whole = max(new, USUAL_FRAME_TOKENS) if is_view else new
    matrix = functional.interpolate(identity[None, None], (whole, len(identity)), mode="bicubic")[0, 0]
    return matrix.narrow(0, int(torch.randint(whole - new + 1, ())), new) if is_view else matrix


@MODELS.register_module()
class TokenGuide(BaseModule):
    """Turns the tokens of an `encoder` into maps of strides 16 and 32, each `channels` deep."""

    def __init__(self, encoder: dict[str, Any], channels: int = 256, dropout: float = 0.2) -> None:
        super().__init__()
        self.encoder = MODELS.build(encoder)
        self.out_channels = [channels, channels]
        self.project = nn.Sequential(
            nn.BatchNorm2d(self.encoder.out_channels, affine=False),
            nn.Dropout2d(dropout),
            nn.Conv2d(self.encoder.out_channels, channels, 1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
        )

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        projected = self.project(tokens)
        return projected, functional.avg_pool2d(projected, 2)
