"""The backbone of a model that classifies each pixel by its colour."""

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor

from mmagri.models.layers.retinex import retinex


@MODELS.register_module()
class ColourBackbone(BaseModule):
    """Hands on the photo, RGB from 0 to 255, with its light evened out if `retinex` is set."""

    def __init__(self, retinex: bool = False) -> None:
        super().__init__()
        self.retinex = retinex

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (retinex(images) if self.retinex else images,)
