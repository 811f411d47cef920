"""Each drawing action that the page can ask for, as a function from an `Edit` to its outcome."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mmagri.data.classes import class_key
from mmagri.data.formats.labelme_writer import IGNORE, box_shape, mask_shape
from mmagri.errors import InputError
from mmagri.labelling import editing, review, stalks
from mmagri.labelling.document import LabelledObject, reshaped, without
from mmagri.labelling.edit import Edit, Outcome, large_enough, needed
from mmagri.masks import Mask
from mmagri.roles import BRANCH, LATERAL, MAIN_STEM, PEDUNCLE, TRUSS_ROLES

_MIN_BOX_SIDE_PX = 4
_NEVER_LINKED = (MAIN_STEM, LATERAL, BRANCH)


def add_regions(edit: Edit) -> Outcome:
    regions = editing.regions_to_add(edit.clusters(), edit.points, [one.mask for one in edit.outlined])
    if not regions.area:
        raise InputError("Everything there is labelled already.")
    return edit.grow(regions)


def remove_regions(edit: Edit) -> Outcome:
    old = needed(edit.under(edit.stroke()))
    regions = editing.regions_under(edit.clusters(), edit.points, ~old.mask.to_full(edit.document.size_wh))
    return edit.reshape(old, [editing.subtract(old.mask, regions)])


def add_segment(edit: Edit) -> Outcome:
    """SAM's object under a click or in a dragged box. With Shift, a part that the selected object lacks."""
    if len(edit.points) > 1:
        mask = edit.segment(box=_box(edit))
        return edit.grow(mask) if edit.join else edit.add_mask(mask)
    if edit.join and edit.selected in edit.outlined:
        return edit.grow(edit.segment([editing.middle(edit.selected.mask), edit.points[0]]))
    return edit.add_mask(edit.segment(edit.points))


def remove_segment(edit: Edit) -> Outcome:
    """It only ever takes pixels away, as a Shift-click only adds, so earlier corrections hold."""
    old = needed(edit.under(edit.stroke()))
    click = edit.points[:1]
    # SAM needs a point in each part that stays. The outline's own middle may lie in the clicked part.
    others = editing.solid_parts(editing.subtract(old.mask, edit.segment(click)), old.mask)
    others = others or [part for part in editing.split_at_necks(old.mask) if not part.contains(click[0])]
    kept = edit.segment([editing.middle(part) for part in others or [old.mask]], outside=click)
    return edit.reshape(old, [editing.intersect(old.mask, kept)])


def paint(edit: Edit) -> Outcome:
    stroke = edit.stroke(edit.radius)
    old = edit.continued_by(stroke, edit.under(Mask.crop(np.ones((1, 1)), *edit.points[0])))
    is_dab = np.ptp(edit.points, axis=0).max() <= edit.radius
    if is_dab and not old:
        raise InputError("Drag to paint a new object. A click only adds to one of the chosen class.")
    return edit.grow(stroke, old)


def erase(edit: Edit) -> Outcome:
    return edit.shrink(edit.stroke(edit.radius))


def add_loop(edit: Edit) -> Outcome:
    inside = editing.enclosed(edit.points)
    if editing.is_sliver(inside):
        raise InputError("That encloses nothing. Draw all the way round the object.")
    return edit.grow(inside) if edit.join else edit.add_mask(inside)


def remove_loop(edit: Edit) -> Outcome:
    return edit.shrink(editing.enclosed(edit.points))


def add_line(edit: Edit) -> Outcome:
    size_wh = edit.document.size_wh
    mask = large_enough(stalks.ribbon(edit.stretches, size_wh))
    return edit.put(mask_shape(edit.name, mask) | stalks.line_fields(edit.stretches, size_wh), mask)


def change_line(edit: Edit) -> Outcome:
    old, size_wh = needed(edit.selected), edit.document.size_wh
    if not edit.stretches:
        return delete(edit)
    shape = old.shapes[0] | stalks.line_fields(edit.stretches, size_wh)
    if junction := old.get("junction"):
        junction = stalks.moved_junction(junction, old.get("centre_lines")[0][0], edit.stretches[0][0])
        shape = shape | {"junction": junction} if junction else without(shape, "junction")
    return edit.put(shape, large_enough(stalks.ribbon(edit.stretches, size_wh)), old)


def add_box(edit: Edit) -> Outcome:
    """With Shift, the box is the truss of the selected peduncle."""
    box = _box(edit)
    if not (edit.join and edit.selected and edit.selected in edit.outlined):
        return edit.put(box_shape(edit.name, box), editing.filled_box(box))
    selected = edit.selected
    document, box_id = edit.put(box_shape(_truss_class(edit, selected), box), editing.filled_box(box))
    assert box_id is not None
    # The peduncle's id may have moved.
    peduncle = max(document.objects.values(), key=lambda one: one.mask.iou(selected.mask))
    return link(replace(edit, document=document, selected=document.objects[box_id], clicked=peduncle))


def _truss_class(edit: Edit, peduncle: LabelledObject) -> str:
    """Selecting the peduncle has chosen its class, which is not the one that is meant for its truss."""
    if not edit.is_of_chosen_class(peduncle):
        return edit.name
    names = [name for name, role in edit.roles.items() if role in TRUSS_ROLES]
    if len(names) != 1:
        raise InputError("Nothing was saved. Choose the truss's class, and then Shift-drag its box.")
    return names[0]


def change_box(edit: Edit) -> Outcome:
    old, (x1, y1, x2, y2) = needed(edit.selected), _box(edit)
    return edit.document.updated(old, points=[[x1, y1], [x2, y2]]), old.id


def _box(edit: Edit) -> list[int]:
    """From the first and the last pixel of the drag, both included."""
    corners = edit.points[[0, -1]]
    if np.ptp(corners, axis=0).min() < _MIN_BOX_SIDE_PX:
        raise InputError("That is too small for a box. Drag from one corner to the opposite one.")
    return [*corners.min(axis=0).tolist(), *(corners.max(axis=0) + 1).tolist()]


def link(edit: Edit) -> Outcome:
    """Link the selected peduncle to the clicked truss, or the clicked peduncle to the selected box."""
    selected = peduncle = needed(edit.selected)
    truss = edit.clicked
    if truss and (selected.is_box or edit.role_of(selected.name) in TRUSS_ROLES):
        peduncle, truss = truss, selected
    if truss is None or not _may_carry(edit, peduncle, truss):
        raise InputError("Nothing was linked. Select a peduncle, press K, and click its truss.")
    document, truss_id = edit.document, truss.get("id")
    # Copying a shape in labelme copies its id too.
    if truss_id is None or sum(one.get("id") == truss_id for one in document.objects.values()) > 1:
        truss_id = document.unused_number("id", "truss_id")
    return document.updated(truss, id=truss_id).updated(peduncle, truss_id=truss_id), selected.id


def _may_carry(edit: Edit, peduncle: LabelledObject, truss: LabelledObject) -> bool:
    if peduncle.is_box or edit.role_of(peduncle.name) in (*_NEVER_LINKED, *TRUSS_ROLES):
        return False
    if class_key(truss.name) == class_key(peduncle.name):
        return False
    return edit.role_of(truss.name) not in (*_NEVER_LINKED, PEDUNCLE)


def unlink(edit: Edit) -> Outcome:
    old = needed(edit.selected)
    return edit.document.updated(old, truss_id=None), old.id


def cut(edit: Edit) -> Outcome:
    old = needed(edit.under(edit.stroke()))
    if len(parts := editing.split_along(old.mask, edit.stroke())) < 2:
        raise InputError("That line does not part the object. Draw it all the way across.")
    return edit.reshape(old, parts)


def split(edit: Edit) -> Outcome:
    old = _selected_outline(edit)
    if len(parts := editing.split_at_necks(old.mask)) < 2:
        raise InputError("It has no neck to split at. Draw a line across it with Cut.")
    return edit.reshape(old, parts)


def merge(edit: Edit) -> Outcome:
    old = _selected_outline(edit)
    both = [old, needed(edit.under(editing.subtract(edit.stroke(), old.mask)))]
    shapes = reshaped(both, [Mask.union([one.mask for one in both])])
    return edit.document.replaced(both, shapes), min(one.id for one in both)


def fill(edit: Edit) -> Outcome:
    old = _selected_outline(edit)
    return edit.reshape(old, [editing.fill_holes(old.mask)])


def _selected_outline(edit: Edit) -> LabelledObject:
    if needed(edit.selected).is_box:
        raise InputError("This works on an outline, and the selected object is a box.")
    return needed(edit.selected)


def delete(edit: Edit) -> Outcome:
    old = needed(edit.selected)
    return review.reject(edit) if old.is_proposed else edit.reshape(old, [])


def rename(edit: Edit) -> Outcome:
    old = needed(edit.selected)
    if old.get("centre_lines") and not edit.is_of_chosen_class(old):
        # Scoring takes whatever has a junction for a lateral. One that still is gets its junction back.
        document = edit.document.updated(old, junction=None)
        return document.renamed(document.objects[old.id], edit.name), old.id
    return edit.document.renamed(old, edit.name), old.id


def toggle_ignore(edit: Edit) -> Outcome:
    old = needed(edit.selected)
    return edit.document.updated(old, {IGNORE: not old.is_ignored}), old.id


_DRAWING = (add_regions, remove_regions, add_segment, remove_segment, paint, erase, add_loop, remove_loop)
_LINES_AND_BOXES = (add_line, change_line, add_box, change_box, link, unlink)
_OBJECTS = (cut, split, merge, fill, delete, rename, toggle_ignore)
ACTIONS: dict[str, Callable[[Edit], Outcome]] = {
    action.__name__: action for action in (*_DRAWING, *_LINES_AND_BOXES, *_OBJECTS, *review.ACTIONS)
}
