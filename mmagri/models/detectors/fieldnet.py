"""The light model: for instances, boxes or classes, by its head. docs/architecture.md explains it."""

from typing import Any

import torch
from mmengine.model import BaseModel
from mmengine.registry import MODELS


@MODELS.register_module()
class FieldNet(BaseModel):
    """Backbone, neck and dense head. Each part takes its input widths from the one before."""

    def __init__(
        self,
        backbone: dict[str, Any],
        neck: dict[str, Any],
        head: dict[str, Any],
        data_preprocessor: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor)
        self.backbone = MODELS.build(backbone)
        self.neck = MODELS.build({**neck, "in_channels": self.backbone.out_channels})
        self.head = MODELS.build({**head, "in_channels": self.neck.out_channels})
        # oneDNN and cuDNN otherwise reorder every map on its way into and out of each convolution.
        self.to(memory_format=torch.channels_last)

    def forward(
        self, inputs: torch.Tensor, data_samples: dict[str, torch.Tensor] | None = None, mode: str = "tensor"
    ) -> dict[str, torch.Tensor]:
        """The losses, the outputs of a bundle (`predict`), or else the head's maps. Sides divide by 32."""
        if not torch.jit.is_tracing():
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        maps = self.head(self.neck(self.backbone(inputs)))
        if mode == "loss":
            return self.head.loss(maps, data_samples)
        return self.head.predict(maps) if mode == "predict" else maps
