"""ICNet's cascade label guidance."""

from collections.abc import Sequence
from typing import Any

from mmengine.registry import MODELS
from mmengine.structures import PixelData
from mmseg.models.decode_heads import FCNHead
from mmseg.structures import SegDataSample
from torch import Tensor
from torch.nn import functional


@MODELS.register_module()
class GuidanceHead(FCNHead):
    """Enlarges its map `upsample` times, and learns from labels brought down to that size.

    Upstream's heads instead enlarge their logits to the size of the labels.
    """

    def __init__(self, upsample: int = 1, **settings: Any) -> None:
        super().__init__(**settings)
        self.upsample = upsample

    def _transform_inputs(self, inputs: Sequence[Tensor]) -> Tensor:
        features = super()._transform_inputs(inputs)
        if self.upsample == 1:
            return features
        return functional.interpolate(
            features, scale_factor=float(self.upsample), mode="bilinear", align_corners=self.align_corners
        )

    def loss_by_feat(self, seg_logits: Tensor, batch_data_samples: list[SegDataSample]) -> dict[str, Tensor]:
        labels = self._stack_batch_gt(batch_data_samples).float()
        small = functional.interpolate(labels, seg_logits.shape[2:], mode="nearest-exact").long()
        samples = [SegDataSample(gt_sem_seg=PixelData(data=label)) for label in small]
        return super().loss_by_feat(seg_logits.contiguous(), samples)
