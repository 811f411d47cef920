"""Importing this package registers mmagri's dataset and transforms with MMEngine."""

# First, since a spawned worker unpickles mmdet's transforms right after importing this package.
import mmagri.upstream  # noqa: F401  # isort: skip
from mmagri.datasets.field import LoadIdMap, PackFieldTargets, RandomLight, RandomView
from mmagri.datasets.labelled import LabelledDataset, LoadSample
from mmagri.datasets.noise import GaussianNoise

__all__ = [
    "GaussianNoise",
    "LabelledDataset",
    "LoadIdMap",
    "LoadSample",
    "PackFieldTargets",
    "RandomLight",
    "RandomView",
]
