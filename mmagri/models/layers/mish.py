"""YOLOv4's activation, which MMCV does not register."""

from mmengine.registry import MODELS
from torch import nn


@MODELS.register_module()
class Mish(nn.Mish):
    """A class of mmagri's, so that a stored config may name it."""
