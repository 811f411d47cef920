"""FieldNet's plant form: a class for each pixel of the stalks, and boxes for what is labelled as boxes."""

from collections.abc import Sequence

import torch
from mmengine.registry import MODELS
from torch import Tensor
from torch.nn import functional

from mmagri.models.heads.field_box import FieldBoxHead
from mmagri.models.heads.field_class import FieldClassHead

_DICE_SMOOTHING_CELLS = 20


@MODELS.register_module()
class FieldPlantHead(FieldClassHead):
    """Gives the `logits` of `FieldClassHead` and the maps of `FieldBoxHead`.

    Both parts have every class, and each learns never to find the classes that are labelled the other way.
    """

    output = "plant"

    def __init__(self, in_channels: Sequence[int], num_classes: int) -> None:
        super().__init__(in_channels, num_classes)
        # Trusses are large and loose, so that two boxes of one overlap less than those of a fruit.
        self.boxes = FieldBoxHead(in_channels[1:], num_classes, same_class_iou=0.3, any_class_iou=0.6)

    def init_weights(self) -> None:
        super().init_weights()
        self.boxes.init_weights()

    def forward(self, features: Sequence[Tensor]) -> dict[str, Tensor]:
        return super().forward(features) | self.boxes(features[1:])

    def predict(self, maps: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"probabilities": maps["logits"].softmax(dim=1), **self.boxes.predict(maps)}

    def loss(self, maps: dict[str, Tensor], targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """`targets` is a batch from `PackPlantTargets`.

        Dice weighs little: it drives probabilities to 0 and 1, and they then no longer rank the cuts.
        """
        labels, weight = targets["labels"], targets["pixel_weight"]
        log_probabilities = maps["logits"].float().contiguous().log_softmax(dim=1)
        errors = functional.nll_loss(log_probabilities, labels, reduction="none")
        classes = torch.arange(1, self.num_classes + 1, device=labels.device)
        wanted = labels[:, None] == classes[:, None, None]
        predicted = log_probabilities[:, 1:].exp() * weight[:, None]
        shared = (predicted * wanted).sum(dim=(0, 2, 3))
        total = predicted.sum(dim=(0, 2, 3)) + (wanted * weight[:, None]).sum(dim=(0, 2, 3))
        dice = (2 * shared + _DICE_SMOOTHING_CELLS) / (total + _DICE_SMOOTHING_CELLS)
        return {
            "loss_class": 3 * (errors * weight).sum() / weight.sum().clamp(min=1),
            "loss_dice": 0.75 * (1 - dice.mean()),
            **{name: 0.5 * loss for name, loss in self.boxes.loss(maps, targets).items()},
        }
