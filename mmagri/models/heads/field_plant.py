"""FieldNet's plant form: a class for each pixel of the stalks, boxes for trusses, and the points to cut."""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS as DETECTION_MODELS
from mmengine.registry import MODELS
from torch import Tensor
from torch.nn import functional

from mmagri.models.heads.field_box import FieldBoxHead
from mmagri.models.heads.field_class import FieldClassHead

_LOSS_CLASS = {"type": "CrossEntropyLoss"}
_LOSS_DICE = {"type": "DiceLoss", "activate": False}


@MODELS.register_module()
class FieldPlantHead(FieldClassHead):
    """Gives the `logits` of `FieldClassHead`, the maps of `FieldBoxHead`, and those of the head `points`.

    Every part has every class, and learns never to find the classes that are labelled another way.
    `box_weight` weighs the boxes' losses against the others.
    """

    output = "plant"

    def __init__(
        self,
        in_channels: Sequence[int],
        num_classes: int,
        points: dict[str, Any] | None = None,
        loss_class: dict[str, Any] = _LOSS_CLASS,
        loss_dice: dict[str, Any] = _LOSS_DICE,
        box_weight: float = 0.5,
    ) -> None:
        super().__init__(in_channels, num_classes)
        # Trusses are large and loose, so that two boxes of one overlap less than those of a fruit.
        self.boxes = FieldBoxHead(in_channels[1:], num_classes, same_class_iou=0.3, any_class_iou=0.6)
        self.points = None
        if points:
            self.points = MODELS.build({**points, "in_channels": in_channels, "num_classes": num_classes})
        self.loss_class = DETECTION_MODELS.build(loss_class)
        self.loss_dice = DETECTION_MODELS.build(loss_dice)
        self.box_weight = box_weight

    def init_weights(self) -> None:
        super().init_weights()
        self.boxes.init_weights()
        if self.points:
            self.points.init_weights()

    def forward(self, features: Sequence[Tensor]) -> dict[str, Tensor]:
        maps = super().forward(features) | self.boxes(features[1:])
        return maps | self.points(features) if self.points else maps

    def mean_with_mirror_image(self, maps: dict[str, Tensor]) -> dict[str, Tensor]:
        """Average the maps of a batch that holds one image and then its mirror image."""
        turned_back = {name: values[1:].flip(3) for name, values in maps.items()}
        turned_back["distances"] = turned_back["distances"][..., [2, 1, 0, 3]]
        offsets = turned_back["point_offsets"]
        turned_back["point_offsets"] = offsets * offsets.new_tensor([-1, 1, -1, 1])[:, None, None]
        return {name: (values[:1] + turned_back[name]) / 2 for name, values in maps.items()}

    def predict(self, maps: dict[str, Tensor]) -> dict[str, Tensor]:
        outputs = {"probabilities": maps["logits"].softmax(dim=1), **self.boxes.predict(maps)}
        if self.points:
            outputs |= {"box_heatmap": maps["heatmap"].sigmoid(), **self.points.predict(maps)}
        return outputs

    def loss(self, maps: dict[str, Tensor], targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """`targets` is a batch from `PackPlantTargets`."""
        logits = maps["logits"].float().contiguous()
        labels, weight = targets["labels"], targets["pixel_weight"]
        # Dice gets one row for each class but the background, since few views show every class.
        predicted = (logits.softmax(dim=1) * (weight[:, None] > 0)).transpose(0, 1).flatten(1)[1:]
        wanted = functional.one_hot(labels.flatten(), self.num_classes + 1).T[1:]
        losses = {
            "loss_class": self.loss_class(logits, labels, weight, avg_factor=weight.sum().clamp(min=1)),
            "loss_dice": self.loss_dice(predicted, wanted),
        }
        losses |= {name: self.box_weight * loss for name, loss in self.boxes.loss(maps, targets).items()}
        return losses | self.points.loss(maps, targets) if self.points else losses
