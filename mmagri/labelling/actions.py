"""Each edit that the page can ask for, as a function from a label file to its new shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmagri.data.classes import class_key
from mmagri.errors import InputError
from mmagri.labelling import editing
from mmagri.labelling.document import Document, Drawn, Labelled, new_shape, proposed_shape
from mmagri.masks import Mask
from mmagri.results import Instance

_SAME_OBJECT_IOU = 0.5

Outcome = tuple[list[Drawn], int | None]
"""The new shapes, and the id of the object that is selected afterwards."""


@dataclass(frozen=True)
class Edit:
    document: Document
    selected: Labelled | None
    name: str
    """The class that is chosen."""
    points: np.ndarray
    radius: int
    join: bool
    """Add to the selected object even without touching it."""
    clusters: Callable[[], np.ndarray]
    predict: Callable[[], Sequence[Instance]]

    def stroke(self, radius: int = 0) -> Mask:
        return editing.stroke(self.points, radius, self.document.size_wh)

    def under(self, mask: Mask) -> Labelled | None:
        """The selected object if `mask` is on it, or else the one that it covers most."""
        if self.selected and self.selected.mask.overlap(mask):
            return self.selected
        covered = [one for one in self.document.objects.values() if one.mask.overlap(mask)]
        return max(covered, key=lambda one: one.mask.overlap(mask), default=None)

    def reshape(self, old: Labelled, masks: list[Mask]) -> Outcome:
        if len(masks) == 1 and masks[0].area == old.mask.area:
            return self.document.shapes, old.indices[0]
        return self.document.replaced([old], masks), old.indices[0] if any(m.area for m in masks) else None

    def grow(self, mask: Mask, old: Labelled | None = None) -> Outcome:
        """Into the selected object if that is of the chosen class and touches it, or else as a new one."""
        if not mask.area:
            raise InputError("Everything there is labelled already.")
        if one := self.selected:
            is_alike = class_key(one.name) == class_key(self.name) and editing.touches(mask, one.mask)
            old = one if self.join else old or (one if is_alike else None)
        if old:
            return self.reshape(old, [Mask.union([old.mask, mask])])
        return [*self.document.shapes, new_shape(self.name, mask)], len(self.document.shapes)

    def shrink(self, mask: Mask) -> Outcome:
        old = _needed(self.under(mask))
        return self.reshape(old, [editing.subtract(old.mask, mask)])


def _needed(labelled: Labelled | None) -> Labelled:
    if labelled is None:
        raise InputError("This works on an object. Select one, or draw over one.")
    return labelled


def add_regions(edit: Edit) -> Outcome:
    taken = [one.mask for one in edit.document.objects.values()]
    return edit.grow(editing.regions_to_add(edit.clusters(), edit.points, taken))


def remove_regions(edit: Edit) -> Outcome:
    old = _needed(edit.under(edit.stroke()))
    regions = editing.regions_under(edit.clusters(), edit.points, ~old.mask.to_full(edit.document.size_wh))
    return edit.reshape(old, [editing.subtract(old.mask, regions)])


def paint(edit: Edit) -> Outcome:
    start = Mask.crop(np.ones((1, 1)), *edit.points[0])
    return edit.grow(edit.stroke(edit.radius), edit.under(start))


def erase(edit: Edit) -> Outcome:
    return edit.shrink(edit.stroke(edit.radius))


def add_loop(edit: Edit) -> Outcome:
    """A loop drawn around an object is a new one, unless it is to join the selected."""
    return replace(edit, selected=edit.selected if edit.join else None).grow(editing.enclosed(edit.points))


def remove_loop(edit: Edit) -> Outcome:
    return edit.shrink(editing.enclosed(edit.points))


def cut(edit: Edit) -> Outcome:
    old = _needed(edit.under(edit.stroke()))
    if len(parts := editing.split_along(old.mask, edit.stroke())) < 2:
        raise InputError("That line does not part the object. Draw it all the way across.")
    return edit.reshape(old, parts)


def split(edit: Edit) -> Outcome:
    old = _needed(edit.selected)
    if len(parts := editing.split_at_necks(old.mask)) < 2:
        raise InputError("It has no neck to split at. Draw a line across it with Cut.")
    return edit.reshape(old, parts)


def merge(edit: Edit) -> Outcome:
    old = _needed(edit.selected)
    other = _needed(edit.under(editing.subtract(edit.stroke(), old.mask)))
    shapes = edit.document.replaced([old, other], [Mask.union([old.mask, other.mask])])
    first = min(old.indices[0], other.indices[0])
    kept = edit.document.shapes[old.indices[0]]
    shapes[first] |= {"label": kept["label"], "group_id": kept.get("group_id")}
    return shapes, first


def fill(edit: Edit) -> Outcome:
    old = _needed(edit.selected)
    return edit.reshape(old, [editing.fill_holes(old.mask)])


def delete(edit: Edit) -> Outcome:
    return edit.reshape(_needed(edit.selected), [])


def rename(edit: Edit) -> Outcome:
    old = _needed(edit.selected)
    return edit.document.renamed(old, edit.name), old.indices[0]


def mark_empty(edit: Edit) -> Outcome:
    """Saves the file as it is, and so creates one for a photo that shows nothing."""
    return edit.document.shapes, None


def propose(edit: Edit) -> Outcome:
    """The model's objects that are not labelled yet."""
    labelled = [one.mask for one in edit.document.objects.values()]
    found = [one for one in edit.predict() if one.mask is None or one.mask.area]
    new = [one for one in found if all(_likeness(one, mask) < _SAME_OBJECT_IOU for mask in labelled)]
    if not new:
        raise InputError("The model finds nothing that is not labelled already.")
    return [*edit.document.shapes, *map(proposed_shape, new)], None


def _likeness(instance: Instance, mask: Mask) -> float:
    if instance.mask is not None:
        return instance.mask.iou(mask)
    x1, y1, x2, y2 = map(round, instance.box)
    return Mask(x1, y1, np.ones((y2 - y1, x2 - x1), bool)).iou(
        Mask(mask.x, mask.y, np.ones_like(mask.pixels))
    )


_ALL = (
    add_regions,
    remove_regions,
    paint,
    erase,
    add_loop,
    remove_loop,
    cut,
    split,
    merge,
    fill,
    delete,
    rename,
    mark_empty,
    propose,
)
ACTIONS: dict[str, Callable[[Edit], Outcome]] = {action.__name__: action for action in _ALL}
