"""The light model: for instances, boxes or classes, by its head. docs/architecture.md explains it."""

from typing import Any

import torch
from mmengine.model import BaseModel
from mmengine.registry import MODELS

from mmagri.models.layers.bfloat16 import bfloat16_if, has_bfloat16, keep_depthwise_in_float32
from mmagri.models.layers.novelty import MahalanobisNovelty, TokenNovelty
from mmagri.results import SCORE_FLOOR
from mmagri.runtime.decoding import Frame, decode
from mmagri.upstream.data_samples import card_of, instance_data

SCENE_MAP = 1
"""The map that tells scenes apart. Later ones have learnt to see only the classes."""


@MODELS.register_module()
class FieldNet(BaseModel):
    """Backbone, neck and dense head. Each part takes its input widths from the one before.

    A `guide` adds coarse maps to the backbone's. With `novelty`, the outputs also say how unlike the training
    photos a frame is. With `mirrored`, a plant model predicts from the frame and its mirror image together,
    which takes twice as long.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        neck: dict[str, Any],
        head: dict[str, Any],
        data_preprocessor: dict[str, Any] | None = None,
        guide: dict[str, Any] | None = None,
        novelty: bool = False,
        mirrored: bool = False,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor)
        self.mirrored = mirrored
        self.backbone = MODELS.build(backbone)
        self.guide = MODELS.build(guide) if guide else None
        channels = self.backbone.out_channels + (self.guide.out_channels if self.guide else [])
        self.novelty: TokenNovelty | MahalanobisNovelty | None = None
        if novelty and self.guide:
            self.novelty = TokenNovelty(self.guide.encoder.out_channels)
        elif novelty:
            self.novelty = MahalanobisNovelty(channels[SCENE_MAP])
        self.neck = MODELS.build({**neck, "in_channels": channels})
        self.head = MODELS.build({**head, "in_channels": self.neck.out_channels})
        # oneDNN and cuDNN otherwise reorder every map on its way into and out of each convolution.
        self.to(memory_format=torch.channels_last)
        keep_depthwise_in_float32(self)

    def forward(self, inputs: torch.Tensor, data_samples: Any = None, mode: str = "tensor") -> Any:
        """Return the losses, the predictions, or else the head's maps. The sides of `inputs` divide by 32.

        Without `data_samples` the predictions are a bundle's outputs, and with them MMDetection's.
        """
        if mode == "predict" and data_samples is not None:
            return [self._detect(image, sample) for image, sample in zip(inputs, data_samples, strict=True)]
        adds_mirror_image = self.mirrored and mode == "predict"
        if adds_mirror_image:
            inputs = torch.cat([inputs, inputs.flip(3)])
        if not torch.jit.is_tracing():
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        # A GPU has `--amp`.
        with bfloat16_if(self.training and inputs.is_cpu and has_bfloat16(inputs.device), inputs.device):
            features = self.backbone(inputs)
            scene = features[SCENE_MAP]
            if self.guide:
                scene = self.guide.encoder(inputs[:, :3])
                features = (*features, *self.guide(scene))
            maps = self.head(self.neck(features))
        if mode == "loss":
            return self.head.loss(maps, data_samples)
        if mode != "predict":
            return maps
        if adds_mirror_image:
            maps, scene = self.head.mean_with_mirror_image(maps), scene[:1]
        return self.head.predict(maps) | ({"novelty": self.novelty(scene)} if self.novelty else {})

    def _detect(self, image: torch.Tensor, data_sample: Any) -> Any:
        """For upstream's inference tools, which give the model its checkpoint's `dataset_meta`."""
        card = card_of(self)
        (height, width), (photo_height, photo_width) = data_sample.img_shape, data_sample.ori_shape
        scale_x, scale_y = data_sample.scale_factor
        frame = Frame(
            (photo_width, photo_height), (round(photo_width * scale_x), round(photo_height * scale_y))
        )
        outputs = self(image[None, :, :height, :width], mode="predict")
        arrays = {name: values.detach().cpu().numpy() for name, values in outputs.items()}
        data_sample.pred_instances = instance_data(
            decode(arrays, card, frame, SCORE_FLOOR), card, frame.size_wh
        )
        return data_sample
