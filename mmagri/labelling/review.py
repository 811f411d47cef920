"""How far a photo's labels are, and the actions that move them on. Only a finished photo is trained on."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from mmagri.data.formats.labelme import has_flag, is_unfinished
from mmagri.data.formats.labelme_writer import PROPOSED, UNFINISHED, proposed_shape
from mmagri.data.parsing import is_number
from mmagri.errors import InputError
from mmagri.labelling import editing
from mmagri.labelling.document import Content, Document, LabelledObject
from mmagri.labelling.edit import Edit, Outcome, likeness, needed
from mmagri.masks import Mask
from mmagri.results import Instance

State = Literal["unlabelled", "proposed", "in progress", "finished"]

_SAME_OBJECT_IOU = 0.5
_SAME_PROPOSAL_IOU = 0.75
_REJECTED = "rejected"
"""A file's key: the `label` and `box` of each rejected proposal, so that it is not proposed again."""


def state_of(content: Content) -> State:
    if not is_unfinished(content):
        return "finished"
    if not content["shapes"]:
        return "unlabelled"
    return "proposed" if all(has_flag(shape, PROPOSED) for shape in content["shapes"]) else "in progress"


def confidence_of(content: Content) -> float | None:
    """Return the mean score of the proposals that await review, or None if there are none."""
    scores = [shape.get("score") for shape in content["shapes"] if has_flag(shape, PROPOSED)]
    return fmean(scores) if scores and all(map(is_number, scores)) else None


def settled(before: Document, after: Document) -> Document:
    """Keep an edit from changing what is trained on by the way.

    A photo that loses its last object is unlabelled again, since an empty file says that it shows nothing.
    An unfinished file says so by its flag, which also holds once its proposals are accepted.
    """
    is_emptied = _has_accepted(before) and not _has_accepted(after)
    is_state_chosen = before.content.get("flags") != after.content.get("flags")
    if is_state_chosen or after.content == before.content:
        return after
    if is_emptied or is_unfinished(before.content):
        return after.with_file_flag(UNFINISHED, True)
    return after


def _has_accepted(document: Document) -> bool:
    return any(not one.is_proposed for one in document.objects.values())


def with_proposals(document: Document, instances: Sequence[Instance]) -> Document:
    """Add the model's objects that are not labelled, proposed or rejected yet."""
    shapes = list(document.shapes)
    for instance in instances:
        is_box = instance.mask is None
        mask = instance.mask or editing.filled_box(instance.box)
        rivals = [
            one for one in document.objects.values() if one.is_box == is_box or one.name == instance.label
        ]
        is_new = mask.area and all(likeness(mask, is_box, one) < _SAME_OBJECT_IOU for one in rivals)
        if is_new and not _was_rejected(document, instance.label, mask):
            shapes.append(proposed_shape(instance))
    return document.with_shapes(shapes)


def _was_rejected(document: Document, name: str, mask: Mask) -> bool:
    box = editing.filled_box(mask.box_xyxy)
    rejected = [one["box"] for one in document.content.get(_REJECTED, ()) if one["label"] == name]
    return any(box.iou(editing.filled_box(other)) >= _SAME_PROPOSAL_IOU for other in rejected)


def _rejecting(document: Document, proposals: Sequence[LabelledObject]) -> Document:
    rejected = [{"label": one.name, "box": [int(side) for side in one.mask.box_xyxy]} for one in proposals]
    content = document.replaced(proposals, []).content
    content = content | {_REJECTED: [*content.get(_REJECTED, ()), *rejected]}
    return Document(content, document.size_wh, document.path)


def next_proposal(document: Document, start: int = 0) -> int | None:
    """Return the id of the first proposal from `start` on, going round to the first of all."""
    ids = [one.id for one in document.objects.values() if one.is_proposed]
    return min(ids, key=lambda one: (one < start, one), default=None)


def propose(edit: Edit) -> Outcome:
    document = with_proposals(edit.document, edit.predict())
    if document.shapes == edit.document.shapes:
        raise InputError("The model finds nothing that is not labelled already, or was rejected.")
    return document, next_proposal(document)


def accept(edit: Edit) -> Outcome:
    old = needed(edit.selected)
    document = edit.document.updated(old, {PROPOSED: False}) if old.is_proposed else edit.document
    return document, next_proposal(document, old.id)


def accept_all(edit: Edit) -> Outcome:
    document = edit.document
    for one in edit.document.objects.values():
        if one.is_proposed:
            document = document.updated(one, {PROPOSED: False})
    return document, None


def reject(edit: Edit) -> Outcome:
    old = needed(edit.selected)
    if not old.is_proposed:
        raise InputError("The selected object is not a proposal. Use Delete to remove it.")
    document = _rejecting(edit.document, [old])
    return document, next_proposal(document, old.id)


def reject_all(edit: Edit) -> Outcome:
    proposals = [one for one in edit.document.objects.values() if one.is_proposed]
    return _rejecting(edit.document, proposals) if proposals else edit.document, None


def finish(edit: Edit) -> Outcome:
    if not edit.document.objects and is_unfinished(edit.document.content):
        raise InputError('This photo has no labels. If it really shows nothing, press "Nothing here".')
    return mark_empty(edit)


def mark_empty(edit: Edit) -> Outcome:
    """Finish the photo, even with no object in it."""
    if waiting := sum(one.is_proposed for one in edit.document.objects.values()):
        raise InputError(f"{waiting} proposal(s) await review. Accept (Y) or reject (N) each of them first.")
    is_finished = not is_unfinished(edit.document.content)
    return edit.document if is_finished else edit.document.with_file_flag(UNFINISHED, False), None


def reopen(edit: Edit) -> Outcome:
    return edit.document.with_file_flag(UNFINISHED, True), edit.selected.id if edit.selected else None


ACTIONS = (propose, accept, accept_all, reject, reject_all, finish, mark_empty, reopen)
