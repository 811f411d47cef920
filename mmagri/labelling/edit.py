"""What an action is given, and the ways in which all actions add, reshape and remove objects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.data.classes import class_key
from mmagri.data.formats.labelme_writer import LabelmeShape, mask_shape
from mmagri.errors import InputError
from mmagri.labelling import editing
from mmagri.labelling.document import Document, LabelledObject, reshaped
from mmagri.masks import Mask
from mmagri.results import Instance

_MIN_AREA_PX = 20
_SAME_MASK_IOU = 0.6
_SAME_BOX_IOU = 0.75  # the boxes of two trusses can overlap a good deal

Outcome = tuple[Document, int | None]
"""The edited document, and the id of the object that is selected afterwards."""


@dataclass(frozen=True)
class Edit:
    document: Document
    selected: LabelledObject | None
    clicked: LabelledObject | None
    name: str
    """The class that is chosen."""
    roles: Mapping[str, str]
    """The role of each class that has one."""
    points: np.ndarray
    """The pointer's path, (n, 2) whole pixels inside the photo."""
    stretches: list[np.ndarray]
    """The whole centre line that is being drawn or moved."""
    radius: int
    join: bool
    """Shift was held: add to the selected object, even without touching it."""
    clusters: Callable[[], np.ndarray]
    predict: Callable[[], Sequence[Instance]]
    segment: Callable[..., Mask]
    """`Sam.segment`, for this photo."""

    @property
    def outlined(self) -> list[LabelledObject]:
        """The objects that are not boxes. A box owns no pixels, so fruit can be labelled inside it."""
        return [one for one in self.document.objects.values() if not one.is_box]

    def stroke(self, radius: int = 0) -> Mask:
        return editing.stroke(self.points, radius, self.document.size_wh)

    def is_of_chosen_class(self, one: LabelledObject) -> bool:
        return class_key(one.name) == class_key(self.name)

    def role_of(self, name: str) -> str | None:
        return next((role for one, role in self.roles.items() if class_key(one) == class_key(name)), None)

    def under(self, mask: Mask) -> LabelledObject | None:
        """Return the selected object if `mask` is on it, or else the one that it covers most."""
        covered = [one for one in self.outlined if one.mask.overlap(mask)]
        if self.selected in covered:
            return self.selected
        return max(covered, key=lambda one: one.mask.overlap(mask), default=None)

    def reshape(self, old: LabelledObject, masks: list[Mask]) -> Outcome:
        if len(masks) == 1 and masks[0].area == old.mask.area:
            return self.document, old.id
        # A speck that an eraser or a cut leaves over is no object.
        masks = [mask for mask in masks if mask.area >= min(_MIN_AREA_PX, old.mask.area)]
        shapes = reshaped([old], masks)
        return self.document.replaced([old], shapes), old.id if shapes else None

    def grow(self, mask: Mask, old: LabelledObject | None = None) -> Outcome:
        """Add the pixels to `old`, or to the object that they continue, or else as a new object."""
        if old := self.continued_by(mask, old):
            return self.reshape(old, [Mask.union([old.mask, mask])])
        return self.add_mask(mask)

    def continued_by(self, mask: Mask, old: LabelledObject | None = None) -> LabelledObject | None:
        selected = self.selected if self.selected in self.outlined else None
        if selected and self.join:
            return selected
        if old and self.is_of_chosen_class(old):
            return old
        if selected and self.is_of_chosen_class(selected) and editing.touches(mask, selected.mask):
            return selected
        return None

    def shrink(self, mask: Mask) -> Outcome:
        old = needed(self.under(mask))
        return self.reshape(old, [editing.subtract(old.mask, mask)])

    def add_mask(self, mask: Mask) -> Outcome:
        return self.put(mask_shape(self.name, large_enough(mask)), mask)

    def put(self, shape: LabelmeShape, mask: Mask, old: LabelledObject | None = None) -> Outcome:
        """Put a shape in the place of `old`, if given, and of any earlier drawing of the same object."""
        twin = self._twin(shape, mask, old)
        if twin:
            inherited = ("id", "truss_id") if "centre_lines" in shape else ("id", "truss_id", "junction")
            shape = {key: twin.get(key) for key in inherited if twin.get(key) is not None} | shape
        if gone := [one for one in (old, twin) if one]:
            return self.document.replaced(gone, [shape]), min(one.id for one in gone)
        return self.document.with_shapes([*self.document.shapes, shape]), len(self.document.shapes)

    def _twin(self, shape: LabelmeShape, mask: Mask, old: LabelledObject | None) -> LabelledObject | None:
        is_box = shape["shape_type"] == "rectangle"
        twins = {}
        for one in self.document.objects.values():
            is_same_class = class_key(one.name) == class_key(shape["label"])
            # A truss of one fruit has that fruit's box, and is another object.
            if one is old or one.is_ignored or not (is_same_class or one.is_box == is_box):
                continue
            iou = likeness(mask, is_box, one)
            is_outline = not (is_box or one.is_box)
            # An outline is drawn again because it is poor, so it may differ much from the new one.
            is_redrawn = is_outline and is_same_class and one is self.selected
            is_redrawn = is_redrawn and 2 * mask.overlap(one.mask) > min(mask.area, one.mask.area)
            if not is_redrawn and iou < (_SAME_MASK_IOU if is_outline else _SAME_BOX_IOU):
                continue
            if not one.is_proposed and (not is_same_class or (is_box and not one.is_box)):
                raise InputError(
                    f"That is labelled already, as {one.name}. Select it to change or delete it."
                )
            twins[one] = iou
        return max(twins, key=twins.__getitem__, default=None)


def likeness(mask: Mask, is_box: bool, other: LabelledObject) -> float:
    """Return the IoU of the masks, or of their boxes where either is only a box."""
    if is_box or other.is_box:
        return editing.filled_box(mask.box_xyxy).iou(editing.filled_box(other.mask.box_xyxy))
    return mask.iou(other.mask)


def large_enough(mask: Mask) -> Mask:
    if mask.area < _MIN_AREA_PX:
        raise InputError("That is too small for an object, so nothing was saved.")
    return mask


def needed(one: LabelledObject | None) -> LabelledObject:
    if one is None:
        raise InputError("This works on an object. Select one, or draw over one.")
    return one
