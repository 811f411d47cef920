"""Undo and redo for one label file."""

from collections import deque

from mmagri.data.classes import class_key
from mmagri.labelling.document import Content, Document, LabelledObject

_UNDO_STEPS = 100


class History:
    """Earlier and later contents of the file, with None for no file."""

    def __init__(self) -> None:
        self.revision = ""
        """Of the file as the last step left it."""
        self.undo: deque[Content | None] = deque(maxlen=_UNDO_STEPS)
        self.redo: deque[Content | None] = deque()

    def follow(self, revision: str) -> None:
        """Forget every step if another program has written the file, since undoing would lose its change."""
        if revision != self.revision:
            self.revision = revision
            self.undo.clear()
            self.redo.clear()


def selection_after_undo(old: LabelledObject | None, before: Document, after: Document) -> int | None:
    """Return the id of the `old` selection, even if reshaped or renamed, or of a proposal that is back."""
    for one in after.objects.values():
        if one.is_proposed and one.shapes[0] not in before.shapes:
            return one.id
    if old is None:
        return None
    ious = {}
    for one in after.objects.values():
        is_alike = class_key(one.name) == class_key(old.name) and one.is_box == old.is_box
        is_reshaped = is_alike and 2 * one.mask.overlap(old.mask) >= min(one.mask.area, old.mask.area)
        if is_reshaped or one.mask.iou(old.mask) > 0.5:
            ious[one.id] = one.mask.iou(old.mask)
    return max(ious, key=ious.__getitem__, default=None)
