"""The one in-memory form that every label format is read into."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmagri.card import Preparation
from mmagri.data.capture import Capture, read_capture
from mmagri.data.images import read_image
from mmagri.data.parsing import embedded_image
from mmagri.data.problems import Problem
from mmagri.masks import Mask
from mmagri.run_lengths import Rle


@dataclass(frozen=True, slots=True)
class Label:
    """One labelled object, in the pixels of the upright photo."""

    name: str
    box_xyxy: tuple[float, float, float, float]
    rle: Rle | None = None
    """None where only a box was labelled."""
    ignore: bool = False
    """A crowd or an ignore region: neither learnt from nor scored. An empty name covers every class."""
    junction_xy: tuple[float, float] | None = None
    """Where a lateral leaves its stem, or a stem meets its truss, if the labels state it."""
    truss_box_xyxy: tuple[float, float, float, float] | None = None
    """On a peduncle, the box of the truss that it carries, if the labels link the two."""
    centre_lines: tuple[np.ndarray, ...] = field(default=(), compare=False, repr=False)
    """The stretches of a stalk's centre line, each (n, 3) of x, y and width, if the labels state them."""
    polygons: tuple[np.ndarray, ...] = field(default=(), compare=False, repr=False)
    """The outlines, each (n, 2), that `rle` was filled from, if it was and they lie within the photo."""

    def mask(self) -> Mask | None:
        return None if self.rle is None else Mask.from_rle(self.rle)


@dataclass(frozen=True, slots=True)
class Sample:
    """One photo and its labels."""

    name: str
    """Unique in its data set: the path below the data folder, with forward slashes."""
    path: Path
    size_wh: tuple[int, int]
    labels: tuple[Label, ...] = ()
    condition: str | None = None
    """A tag such as `sunny`, by which scores are also given."""
    label_path: Path | None = None
    """The file that the labels came from. It is `path` too where a labelme file holds the photo."""
    dropped: tuple[Label, ...] = ()
    """The labels of classes that the model does not learn. A cut on a dropped peduncle still does harm."""

    def truss_of(self, peduncle: Label) -> Label | None:
        """Return the label that `peduncle` is linked to, or None if it has no link or that was dropped."""
        for label in self.labels:
            if label is not peduncle and label.box_xyxy == peduncle.truss_box_xyxy:
                return label
        return None

    def labels_named(self, names: Collection[str]) -> list[Label]:
        """Return the labels of these classes, without crowds and ignore regions."""
        return [label for label in self.labels if label.name in names and not label.ignore]

    def embedded(self) -> bytes | None:
        """The photo's file, where it exists only inside the label file."""
        return embedded_image(self.path) if self.path == self.label_path else None

    def checksum(self) -> str:
        return file_checksum(self.path)

    def read(self) -> np.ndarray:
        """The upright photo, uint8 BGR (height, width, 3)."""
        return read_image(self.path, self.embedded())

    def capture(self, preparation: Preparation) -> Capture:
        """The photo, with the other channels that a model reads."""
        return read_capture(self.path, preparation.channels, preparation.depth_scale, content=self.embedded())


def file_checksum(photo: Path) -> str:
    """By which a photo is known again under another name."""
    return hashlib.sha256(photo.read_bytes()).hexdigest()[:16]


@dataclass(frozen=True)
class LabelledSet:
    root: Path
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()
    format: str | None = None
    copies: tuple[tuple[str, str], ...] | None = None
    """Pairs of sample names that show the same photo. None if they were not looked for."""
    box_classes: tuple[str, ...] = ()
    """The classes that are labelled with boxes alone. Their masks are absent, or filled rectangles."""
