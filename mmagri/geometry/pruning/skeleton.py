"""The skeleton rule: cut each lateral on its centre line, at a set clearance from its own junction.

No step depends on which way is up.

1. Join (`structure.py`). Duplicate masks become one branch, as do pieces of similar width whose ends face
   each other across a gap. A stem's hidden stretches are bridged, and count as stem from then on.
2. Infer missing roles. A branch hangs on another if it ends on it and is thinner or much shorter. A main stem
   carries branches and hangs on none, and a lateral hangs on a main stem. Anything else is neither cut nor
   cut beside.
3. Find the base (`contacts.py`). Each contact with a stem is a candidate, so fused laterals get a cut each.
   A lateral that touches several plants belongs to the one that it ends on, and then to the one where it is
   thickest. One that touches none may point at a stem across a short gap, as when a leaf hides the junction.
4. Place the cut at the clearance from the junction, or below an earlier fork. If something is in the way, the
   cut slides to the nearest free place.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from mmagri.geometry import reasons
from mmagri.geometry.outline import as_xy, boxes_meeting, dot, paint
from mmagri.geometry.pruning.branch import Branch, ClearanceOf, image_scale
from mmagri.geometry.pruning.contacts import Contact, Distances, find_contacts, width_around
from mmagri.geometry.pruning.limb import Limb
from mmagri.geometry.pruning.structure import find_structure
from mmagri.masks import Mask
from mmagri.results import Skipped, Target
from mmagri.roles import KEEP_OUT, LATERAL, MAIN_STEM

# These four are for a photo whose long side is 960 px.
CLEARANCE_PX = 15
"""From the junction to the cut."""
TOUCH_PX = 8
"""The widest gap across which a lateral counts as attached."""
MARGIN_PX = 6
"""The least distance from a cut to a main stem or a keep-out mask."""
SLIDE_PX = 55
"""How far beyond the clearance a cut may move."""
HIDDEN_WIDTHS = 2.5
_ALONG_AXIS_COSINE = 0.9
_IN_LINE_COSINE = 0.95
_RAY_STEPS = np.linspace(0, 1, 12)


def merge_branches(
    masks: Sequence[Mask], roles: Sequence[str | None], size_wh: Sequence[int]
) -> list[Branch]:
    found = find_structure(masks, roles, _distances(size_wh, None).touch, splits_vines=True)
    by_role = ((MAIN_STEM, found.stems), (LATERAL, found.laterals + found.leaders), (None, found.unsure))
    branches = [Branch(role, limb.members) for role, limbs in by_role for limb in limbs]
    return sorted(branches, key=lambda branch: branch.members)


def plan_cuts(
    masks: Sequence[Mask],
    roles: Sequence[str | None],
    size_wh: Sequence[int],
    clearance_of: ClearanceOf,
    hidden_widths: float,
) -> tuple[list[Target], list[Skipped]]:
    """Every branch but a main stem gets at least one target or one refusal."""
    distances = _distances(size_wh, None)
    found = find_structure(masks, roles, distances.touch, splits_vines=False)
    refusals = [(limb, reasons.UNKNOWN_ROLE) for limb in found.unsure]
    refusals += [(limb, reasons.CONTINUES_STEM) for limb in found.leaders]
    obstacles = _Obstacles(
        [mask for mask, role in zip(masks, roles, strict=True) if role == KEEP_OUT]
        + [mask for limb in found.leaders for mask in limb.masks],
        found.stems,
        found.unsure,
    )
    stem_boxes = np.array([stem.box_xyxy for stem in found.stems]).reshape(-1, 4)
    stem_boxes = stem_boxes + (distances.touch + 1) * np.array([-1, -1, 1, 1])
    targets = []
    for lateral in found.laterals:
        distances = _distances(size_wh, clearance_of(lateral.members))
        contacts = [
            contact
            for stem in (found.stems[index] for index in boxes_meeting(stem_boxes, lateral.box_xyxy))
            for contact in find_contacts(lateral, stem, distances, partial(obstacles.paint, stem))
        ]
        is_inferred = all(roles[index] is None for index in lateral.members)
        if not contacts and not is_inferred:
            contacts = [
                contact
                for stem in found.stems
                for contact in _hidden_contacts(
                    lateral, stem, hidden_widths, distances, partial(obstacles.paint, stem)
                )
            ]
        for base in _find_bases(lateral, contacts, len(found.stems)):
            if isinstance(base, str):
                refusals.append((lateral, base))
            elif is_inferred and _may_be_stem(base, contacts, distances.margin / 2):
                refusals.append((lateral, reasons.UNKNOWN_ROLE))
            else:
                xy, direction, junction = map(as_xy, (base.point, base.direction, base.junction))
                instance = next(index for index in lateral.members if masks[index].contains(xy))
                targets.append(Target("cut", instance, xy, direction, junction=junction))
    skipped = sorted({(limb.largest_member, reason) for limb, reason in refusals})
    return targets, [Skipped("cut", instance, reason) for instance, reason in skipped]


def _distances(size_wh: Sequence[int], clearance_px: float | None) -> Distances:
    """The floors are for small images, where a mask's errors do not shrink with the plant."""
    scale = image_scale(size_wh)
    return Distances(
        clearance=max(CLEARANCE_PX * scale, 5) if clearance_px is None else clearance_px,
        touch=max(TOUCH_PX * scale, 4),
        margin=max(MARGIN_PX * scale, 3),
        slide=max(SLIDE_PX * scale, 15),
    )


class _Obstacles:
    """What a cut must keep off, besides the stem that it is planned at."""

    def __init__(self, forbidden: Sequence[Mask], stems: Sequence[Limb], unsure: Sequence[Limb]) -> None:
        self.parts: list[tuple[Mask, Limb | None]] = [(mask, None) for mask in forbidden]
        self.parts += [(mask, stem) for stem in stems for mask in stem.masks + stem.bridges]
        self.parts += [(mask, None) for limb in unsure for mask in limb.masks]
        self.boxes = np.array([mask.box_xyxy for mask, _ in self.parts]).reshape(-1, 4)

    def paint(self, stem: Limb, box_xyxy: Sequence[int]) -> np.ndarray | None:
        parts = (self.parts[index] for index in boxes_meeting(self.boxes, box_xyxy))
        masks = [mask for mask, owner in parts if owner is not stem]
        return window if masks and (window := paint(masks, box_xyxy)).any() else None


def _hidden_contacts(
    lateral: Limb,
    stem: Limb,
    widths: float,
    distances: Distances,
    obstacles: Callable[[Sequence[int]], np.ndarray | None],
) -> list[Contact]:
    """Where a lateral stops just short of a stem and points at it, as when a leaf hides the junction."""
    reach = min(widths * lateral.width, distances.slide)
    for end in lateral.ends if reach > distances.touch else ():
        if not (end.heading and stem.box_reaches(end.point, reach + 1)):
            continue
        ray = end.point + end.heading * reach * _RAY_STEPS
        if stem.near(ray.view(float).reshape(-1, 2), 1).any():
            contacts = find_contacts(lateral, stem, replace(distances, touch=reach), obstacles)
            return [one for one in contacts if abs(one.junction - end.point) < reach + lateral.width]
    return []


def _find_bases(lateral: Limb, contacts: Sequence[Contact], stem_count: int) -> Sequence[Contact | str]:
    """The contacts to cut at, and the reasons for refusing others. Never empty."""
    if not contacts:
        return [reasons.DETACHED if stem_count else reasons.NO_STEM]
    by_stem: dict[Limb, list[Contact]] = {}
    for contact in contacts:
        if contact.width:
            by_stem.setdefault(contact.stem, []).append(contact)
    if not by_stem:
        return [reasons.NO_ROOM]
    own = _at_own_stem(list(by_stem.values()))
    if own is None:
        return [reasons.TWO_BASES]
    if len(by_stem) == 1 and _grows_from_elsewhere(lateral, own, stem_count):
        return [reasons.BASE_ELSEWHERE]
    bases: list[Contact] = []
    for contact in sorted(own, key=lambda contact: (_grazes(contact), -contact.width)):
        is_twig = contact.width < 0.5 * _widest(own)
        is_repeat = any(
            abs(contact.point - base.point) < 1.2 * base.width for base in bases if not base.refusal
        )
        if not (is_twig or is_repeat or (bases and _grazes(contact))):
            bases.append(contact)
    bases.sort(key=lambda base: (base.junction.imag, base.junction.real))
    return [_reason_against(base, bases) or base for base in bases]


def _reason_against(base: Contact, bases: Sequence[Contact]) -> str | None:
    if base.refusal:
        return base.refusal
    if _continues_stem(base):
        return reasons.CONTINUES_STEM
    # One mask that leaves a stem on both sides in one line may be a stalk that only passes it.
    in_line = [other for other in bases if dot(base.direction, other.direction) < -_IN_LINE_COSINE]
    return reasons.CROSSES_STEM if any(_crosses([base, other]) for other in in_line) else None


def _at_own_stem(per_stem: list[list[Contact]]) -> list[Contact] | None:
    """A lateral ends at its own stem and may cross others; and it is thickest at its base."""
    if len(per_stem) == 1:
        return per_stem[0]
    widest = max(map(_widest, per_stem))
    ending = [
        contacts for contacts in per_stem if not _crosses(contacts) and _widest(contacts) > 0.85 * widest
    ]
    best, *others = sorted(ending or per_stem, key=_widest, reverse=True)
    return best if not others or _widest(best) > 1.12 * _widest(others[0]) else None


def _widest(contacts: Sequence[Contact]) -> float:
    return max(contact.width for contact in contacts)


def _grazes(contact: Contact) -> bool:
    """Whether the lateral runs beside the stem here, rather than out of it."""
    return not contact.refusal and abs(dot(contact.direction, contact.outward)) < 0.2


def _crosses(contacts: Sequence[Contact]) -> bool:
    """Whether two contacts with one stem face each other through it."""
    return any(
        dot(first.outward, second.outward) < -0.5
        and abs(first.junction - second.junction) < 4 * first.stem.width
        for first, second in combinations(contacts, 2)
    )


def _grows_from_elsewhere(lateral: Limb, contacts: Sequence[Contact], stem_count: int) -> bool:
    """Whether it thickens away from the one stem that it touches, as a neighbouring plant's lateral does."""
    width = _widest(contacts)
    if width < 0.5 * lateral.width:
        return True
    if stem_count == 1:
        return False
    ratio = 1.05 if _crosses(contacts) else 1.3
    far_ends = [
        end
        for end in lateral.ends
        if all(abs(end.point - contact.junction) > 5 * width for contact in contacts)
    ]
    return any(width_around(lateral, end.point, 3 * width) > ratio * width for end in far_ends)


def _may_be_stem(base: Contact, contacts: Sequence[Contact], margin: float) -> bool:
    """Whether a stem could run on where the limb lies: too great a risk for a role that was only inferred."""
    return any(
        contact.stem.beside_course(np.array([contact.point]), contact.junction)[0] < margin
        for contact in contacts
        if not contact.refusal and (contact is base or contact.stem is not base.stem)
    )


def _continues_stem(contact: Contact) -> bool:
    """Whether it leaves through the very end of the stem, in the stem's direction."""
    return any(
        abs(contact.junction - end.point) < 0.75 * contact.stem.width
        and dot(contact.direction, end.heading) > _ALONG_AXIS_COSINE
        for piece in contact.stem.outlines
        if piece.length > 2 * contact.stem.width
        for end in piece.ends
    )
