"""The part of the plant model that marks where to cut."""

from collections.abc import Hashable, Sequence
from typing import Any

from mmcv.cnn import ConvModule
from mmdet.registry import MODELS as DETECTION_MODELS
from mmengine.registry import MODELS
from torch import Tensor

from mmagri.models.heads.two_scale import TwoScaleHead

JUNCTION_UNIT_PX, TRUSS_UNIT_PX = 24.0, 192.0
"""The network gives offsets in these units, so that they are about 1."""
_LEAST_PEAK_CELLS = 50
"""A batch with less heat than this is not weighed up further. It is about three peaks."""


@MODELS.register_module()
class CutPointHead(TwoScaleHead):
    """Reads the maps of strides 4 and 8, and gives at stride 4:

    - `point_heatmap` (B, C, H/4, W/4): for each class, logits that peak where such a stalk is to be cut;
    - `point_offsets` (B, 4, H/4, W/4): x and y from the cell to that stalk's junction, and to its truss.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        num_classes: int,
        loss_heatmap: dict[str, Any],
        loss_offset: dict[str, Any],
    ) -> None:
        super().__init__(in_channels, priors=[-4.5] * num_classes + [0] * 4)
        self.num_classes = num_classes
        self.tower = ConvModule(in_channels[1], in_channels[1], 3, padding=1, norm_cfg={"type": "BN"})
        self.loss_heatmap = DETECTION_MODELS.build(loss_heatmap)
        self.loss_offset = DETECTION_MODELS.build(loss_offset)

    def channel_keys(self, classes: Sequence[str]) -> list[Hashable]:
        return [*classes, *range(4)]

    def forward(self, features: Sequence[Tensor]) -> dict[str, Tensor]:
        fused = self.fuse([features[0], self.tower(features[1])]).float()
        heatmap, offsets = fused.split([self.num_classes, 4], dim=1)
        return {"point_heatmap": heatmap, "point_offsets": offsets}

    def predict(self, maps: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the heatmap from 0 to 1, and the offsets in the input's pixels."""
        offsets = maps["point_offsets"]
        units = offsets.new_tensor([JUNCTION_UNIT_PX] * 2 + [TRUSS_UNIT_PX] * 2)[:, None, None]
        return {"point_heatmap": maps["point_heatmap"].sigmoid(), "point_offsets": offsets * units}

    def loss(self, maps: dict[str, Tensor], targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """`targets` is a batch from `PackPlantTargets`."""
        wanted, offset_weight = targets["point_heatmap"], targets["offset_weight"]
        # MMDetection's losses take one row for each thing that has a weight of its own.
        loss_heatmap = self.loss_heatmap(
            maps["point_heatmap"].reshape(-1, 1),
            wanted.reshape(-1, 1),
            targets["point_weight"].flatten(),
            avg_factor=wanted.sum().clamp(min=_LEAST_PEAK_CELLS),
        )
        # Given a weight, upstream's losses wait for a GPU to see whether all of it is 0.
        errors = self.loss_offset(maps["point_offsets"], targets["point_offsets"], reduction_override="none")
        loss_offset = (errors * offset_weight).sum() / offset_weight.sum().clamp(min=_LEAST_PEAK_CELLS)
        return {"loss_point": loss_heatmap, "loss_offset": loss_offset}
