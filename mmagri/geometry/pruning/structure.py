"""From loose masks to plants: whole limbs, each with its role, given or inferred from how they join."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.geometry.outline import Outline, as_complex, boxes_meeting, dot, outline_of, unit
from mmagri.geometry.pruning.branch import linked_groups
from mmagri.geometry.pruning.contacts import width_around
from mmagri.geometry.pruning.joining import Link, find_links
from mmagri.geometry.pruning.limb import Limb
from mmagri.masks import Mask
from mmagri.roles import KEEP_OUT, LATERAL, MAIN_STEM

_CLEARLY_THINNER = 0.75
_IN_LINE_COSINE = 0.94


@dataclass(frozen=True)
class Structure:
    stems: list[Limb]
    laterals: list[Limb]
    unsure: list[Limb]
    """Limbs whose role was not given and cannot be inferred."""
    leaders: list[Limb]
    """Limbs given as laterals that carry a main stem on along its axis."""


def find_structure(
    masks: Sequence[Mask], roles: Sequence[str | None], touch_px: float, splits_vines: bool
) -> Structure:
    """Every non-empty mask that is not keep-out lands in exactly one limb.

    Unless it `splits_vines`, main stems that touch may come as one limb, so that no cut is planned in the
    gaps between them.
    """
    outlines = {i: outline_of(mask) for i, mask in enumerate(masks) if mask.area and roles[i] != KEEP_OUT}
    links = find_links(masks, outlines, roles)

    def limbs(groups: Sequence[tuple[int, ...]]) -> list[Limb]:
        return [Limb(group, [outlines[index] for index in group]) for group in groups]

    chains = limbs(_chain(outlines, links, roles))
    given = [next((roles[i] for i in chain.members if roles[i]), None) for chain in chains]
    chain_roles = _infer_roles(chains, given, touch_px) if None in given else given
    stems, side_chains, unsure = (
        [chain for chain, role in zip(chains, chain_roles, strict=True) if role == wanted]
        for wanted in (MAIN_STEM, LATERAL, None)
    )
    stems = limbs(_gather_stems(stems, splits_vines))
    # A scrap of stem has no axis worth following.
    with_axis = {i for stem in stems for i in stem.members if outlines[i].length > 2 * stem.width}
    leading = {
        index
        for link in links
        if with_axis.intersection(link.pair) and _in_line(link, outlines)
        for index in link.pair
    }
    leaders = [chain for chain in side_chains if leading.intersection(chain.members)]
    pieces = {i: outlines[i] for chain in side_chains if chain not in leaders for i in chain.members}
    return Structure(stems, limbs(_group_laterals(pieces, links, stems, touch_px)), unsure, leaders)


def _chain(
    outlines: Mapping[int, Outline], links: Sequence[Link], roles: Sequence[str | None]
) -> list[tuple[int, ...]]:
    """Follow the links that cross nothing, but never from a main stem to a lateral."""
    groups: dict[int, tuple[int, ...]] = {index: (index,) for index in outlines}
    for link in links:
        joined = tuple(sorted({*groups[link.pair[0]], *groups[link.pair[1]]}))
        if link.across is None and not {MAIN_STEM, LATERAL} <= {roles[index] for index in joined}:
            groups.update(dict.fromkeys(joined, joined))
    return sorted(set(groups.values()))


def _gather_stems(stems: Sequence[Limb], splits_vines: bool) -> list[tuple[int, ...]]:
    """Join the pieces of stem that leaves have left too small or too ragged to be lined up."""
    width = max((stem.width for stem in stems), default=0.0)
    boxes = np.array([stem.box_xyxy for stem in stems]).reshape(-1, 4) + 3 * width * np.array([-1, -1, 1, 1])
    pairs = []
    for i, piece in enumerate(stems):
        larger = [j for j in boxes_meeting(boxes, piece.box_xyxy) if (stems[j].area, j) > (piece.area, i)]
        if piece.area >= 4 * width**2:
            larger = [j for j in larger if _follows(piece, stems[j], width)]
        if splits_vines:
            larger = [j for j in larger if _lies_in_course(piece, stems[j])]
        gap, nearest = min(((stems[j].gaps_to(piece).min(), j) for j in larger), default=(np.inf, i))
        if gap < 3 * width:
            pairs.append((i, nearest))
    groups = linked_groups(range(len(stems)), pairs)
    return [tuple(sorted(index for i in group for index in stems[i].members)) for group in groups]


def _follows(piece: Limb, stem: Limb, width: float) -> bool:
    """Whether `piece` lies just ahead of one of the stem's ends."""
    return any(piece.reaches(end.point + width * end.heading, width) for end in stem.ends)


def _lies_in_course(piece: Limb, stem: Limb) -> bool:
    """Whether `piece` starts out where the stem must run, unlike a vine that leans on it."""
    points = as_complex(piece.points_xy)
    nearest = points[stem.gaps_to(piece).argmin()]
    start = points[np.abs(points - nearest) < 5 * stem.width]
    return bool(np.mean(stem.beside_course(start, nearest) < 0.5 * stem.width) > 0.5)


def _in_line(link: Link, outlines: Mapping[int, Outline]) -> bool:
    """Stricter than a link: a steep lateral beside a stem's hidden stretch must not pass for the stem."""
    if not link.ends:
        return False
    narrow, wide = sorted(outlines[index].width for index in link.pair)
    return narrow > 0.6 * wide and -dot(link.ends[0].heading, link.ends[1].heading) > _IN_LINE_COSINE


def _infer_roles(limbs: Sequence[Limb], given: Sequence[str | None], touch_px: float) -> list[str | None]:
    """A main stem carries limbs and hangs on none; a lateral hangs on a main stem."""
    boxes = np.array([limb.box_xyxy for limb in limbs]) + touch_px * np.array([-1, -1, 1, 1])
    parents = [
        [
            j
            for j in boxes_meeting(boxes, limb.box_xyxy)
            if j != i and given[i] != MAIN_STEM and _hangs_on(limb, limbs[j], touch_px)
        ]
        for i, limb in enumerate(limbs)
    ]
    carriers = {j for own in parents for j in own}
    stout_carriers = {
        j for i, own in enumerate(parents) for j in own if limbs[i].width < _CLEARLY_THINNER * limbs[j].width
    }
    # A lateral whose base is hidden also carries twigs and hangs on nothing, but a stem is stouter.
    stoutest = max((limb.width for limb in limbs if limb.length > 6 * limb.width), default=0.0)
    stems = {i for i in carriers if not parents[i] and limbs[i].width > 0.6 * stoutest}
    longest = max((limbs[i].length for i in stems), default=0.0)
    stems = {i for i in stems if limbs[i].length > min(0.3 * longest, 10 * stoutest)}
    roles = [role or (MAIN_STEM if i in stems else None) for i, role in enumerate(given)]
    for i, limb in enumerate(limbs):
        stem_widths = [limbs[j].width for j in parents[i] if roles[j] == MAIN_STEM]
        if roles[i] is None and stem_widths:
            # Stout, and with laterals of its own: this may be another plant's stem that leans on this one.
            may_be_stem = i in stout_carriers and limb.width > 0.6 * max(stem_widths)
            roles[i] = None if may_be_stem else LATERAL
    return roles


def _hangs_on(child: Limb, parent: Limb, touch_px: float) -> bool:
    """Whether `child` ends on `parent`, and is the thinner, or no stouter and much the shorter."""
    thinner = child.width < _CLEARLY_THINNER * parent.width
    shorter = child.width < 1.1 * parent.width and 2.5 * child.width < child.length < 0.5 * parent.length
    if not (thinner or shorter) or parent.length < 3 * parent.width:
        return False
    touching = as_complex(child.points_xy[parent.near(child.points_xy, touch_px)])
    if not len(touching):
        return False
    contact, points = complex(touching.mean()), as_complex(child.points_xy)
    spans = np.abs(points - contact)
    # A wire or a leaf can split a sliver off a stem, which then touches it but never leaves its course.
    if (
        parent.beside_course(points[spans < spans.min() + 4 * parent.width], contact).max()
        < 0.6 * parent.width
    ):
        return False
    # The base of a fork or of fused laterals can lie inside the hull, where no end is looked for.
    return (thinner and not _runs_through(child, contact)) or any(
        parent.reaches(end.point, touch_px + child.width / 2) for end in child.ends
    )


def _runs_through(limb: Limb, point: complex) -> bool:
    """Whether the limb has two ends and the point lies on the way from one to the other."""
    if len(limb.ends) != 2:
        return False
    first, second = (end.point - point for end in limb.ends)
    return min(abs(first), abs(second)) > 2 * limb.width and dot(unit(first), unit(second)) < -0.5


def _group_laterals(
    pieces: Mapping[int, Outline], links: Sequence[Link], stems: Sequence[Limb], touch_px: float
) -> list[tuple[int, ...]]:
    """Join pieces so that no lateral gets two bases, as two whose tips happen to face each other would."""
    links = [link for link in links if link.pair[0] in pieces and link.pair[1] in pieces]
    continued = {end for link in links for end in link.ends}

    def is_rooted(group: tuple[int, ...]) -> bool:
        return any(
            end not in continued and stem.reaches(end.point, touch_px)
            for index in group
            for end in pieces[index].ends
            for stem in stems
        )

    groups: dict[int, tuple[int, ...]] = {index: (index,) for index in pieces}
    for link in sorted(links, key=lambda link: link.across is not None):
        first, second = (groups[index] for index in link.pair)
        rooted = [bool(link.ends) and is_rooted(group) for group in (first, second)]
        if link.across is None:
            joins = not all(rooted)
        else:
            # Only a lateral that has its base elsewhere passes behind a stem, and it comes out no thicker.
            joins = sum(rooted) == 1 and _tapers_from(rooted.index(True), link, pieces)
        if joins:
            joined = tuple(sorted({*first, *second}))
            groups.update(dict.fromkeys(joined, joined))
    return sorted(set(groups.values()))


def _tapers_from(side: int, link: Link, pieces: Mapping[int, Outline]) -> bool:
    widths = [
        width_around(Limb((index,), [pieces[index]]), end.point, 3 * pieces[index].width)
        for index, end in zip(link.pair, link.ends, strict=True)
    ]
    return widths[1 - side] < 1.15 * widths[side]
