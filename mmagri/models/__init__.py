"""Importing this package registers mmagri's model parts with MMEngine."""

import mmagri.upstream  # noqa: F401  # isort: skip
from mmagri.models.backbones.timm import TimmBackbone
from mmagri.models.detectors import FieldNet
from mmagri.models.heads.field import FieldHead
from mmagri.models.layers.eca import ECA
from mmagri.models.necks import eca
from mmagri.models.necks.taper import TaperNeck

__all__ = ["ECA", "FieldHead", "FieldNet", "TaperNeck", "TimmBackbone", "eca"]
