"""One photo's labels as a plant: its stems, its laterals, and the points that should be cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mmagri.data.samples import Sample
from mmagri.geometry import merge_branches
from mmagri.geometry.pruning.branch import image_scale
from mmagri.masks import Mask
from mmagri.roles import BRANCH, LATERAL, MAIN_STEM, geometry_role
from mmagri.scoring.harm import Hazard, find_hazards
from mmagri.scoring.matching import label_region

CONTACT_GAP_PX = 4
RIBBON_SLACK_PX = 4


@dataclass(frozen=True)
class LabelledPart:
    name: str
    role: str | None
    mask: Mask
    junction_xy: tuple[float, float] | None = None


@dataclass(frozen=True)
class ActualPoint:
    """A place where a labelled lateral leaves a stem."""

    xy: tuple[float, float]
    lateral: Mask
    stem: Mask | None
    """None where a junction is stated and no stem is labelled."""
    name: str
    """The lateral's class."""
    is_derived: bool
    """Whether the point follows from the masks, since the labels state no junction."""


@dataclass(frozen=True)
class LabelledPlant:
    size_wh: tuple[int, int]
    stems: list[Mask]
    hazards: list[Hazard]
    ignored: list[Mask]
    points: list[ActualPoint]
    slack_px: int


def labelled_parts(sample: Sample, roles: Mapping[str, str]) -> list[LabelledPart]:
    """The scored labels whose class has a role. For "branch" the skeleton rule infers it."""
    labels = [label for label in sample.labels if label.name in roles and not label.ignore]
    masks = [label_region(label) for label in labels]
    known = [geometry_role(roles[label.name]) or (LATERAL if label.junction_xy else None) for label in labels]
    if None in known:
        for branch in merge_branches(masks, known, sample.size_wh, "skeleton"):
            for member in branch.members:
                known[member] = known[member] or branch.role
    return [
        LabelledPart(label.name, role, mask, label.junction_xy)
        for role, mask, label in zip(known, masks, labels, strict=True)
        if mask.area
    ]


def read_plant(sample: Sample, roles: Mapping[str, str]) -> LabelledPlant:
    """A lateral's actual point is its stated junction, or else each of its contacts with a stem."""
    parts = labelled_parts(sample, roles)
    stems = [part.mask for part in parts if part.role == MAIN_STEM]
    laterals = [part for part in parts if part.role == LATERAL]
    gap_px = contact_gap_px(sample.size_wh)
    points = [
        ActualPoint(xy, part.mask, _nearest(stems, xy), part.name, is_derived=not part.junction_xy)
        for part in laterals
        for xy in ([part.junction_xy] if part.junction_xy else find_contacts(part.mask, stems, gap_px))
    ]
    ignored = [
        label_region(label)
        for label in sample.labels
        if label.ignore and (not label.name or roles.get(label.name) in (LATERAL, BRANCH))
    ]
    hazards = find_hazards(sample.labels + sample.dropped, roles)
    # The main stems of a class with the role `branch` are known only by inference.
    if BRANCH in roles.values():
        hazards += [Hazard(MAIN_STEM, stem) for stem in stems]
    return LabelledPlant(sample.size_wh, stems, hazards, ignored, points, edge_slack_px(sample))


def edge_slack_px(sample: Sample) -> int:
    """Return how far beside a labelled stalk a cut still counts as on it.

    That is 0 for outlines. A ribbon round a drawn centre line only comes near the stalk's edge.
    """
    has_ribbons = any(label.centre_lines for label in sample.labels)
    return round(RIBBON_SLACK_PX * min(image_scale(sample.size_wh), 1)) if has_ribbons else 0


def contact_gap_px(size_wh: tuple[int, int]) -> float:
    """Return the widest gap across which two labels of a photo of this size touch."""
    return CONTACT_GAP_PX * max(image_scale(size_wh), 1)


def find_contacts(lateral: Mask, stems: Sequence[Mask], gap_px: float) -> list[tuple[float, float]]:
    """The middle of each stretch where no more than `gap_px` separates the lateral from a stem."""
    reach = gap_px + 1
    margin = int(reach) + 1
    box = (np.array(lateral.box_xyxy) + margin * np.array([-1, -1, 1, 1])).tolist()
    windows = [stem.window(box) for stem in stems]
    if not any(window.any() for window in windows):
        return []
    to_stem = cv2.distanceTransform(
        (~np.any(windows, axis=0)).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE
    )
    near = lateral.window(box) & (to_stem <= reach)
    # A ragged outline breaks one contact into specks; widening joins them again.
    count, stretches = cv2.connectedComponents(
        cv2.dilate(near.view(np.uint8), np.ones((margin, margin), np.uint8))
    )
    rows, columns = np.nonzero(near)
    gaps, stretch_of = to_stem[rows, columns], stretches[rows, columns]
    contacts = []
    for stretch in range(1, count):
        own = stretch_of == stretch
        # Where labels overlap, the junction is on the stem's outline and not at the lateral's buried end.
        outside = own & (gaps > 0)
        own = outside if outside.any() else own
        closest = own & (gaps <= gaps[own].min() + 0.5)
        contacts.append((float(columns[closest].mean() + box[0]), float(rows[closest].mean() + box[1])))
    return contacts


def _nearest(stems: Sequence[Mask], xy: tuple[float, float]) -> Mask | None:
    return stems[0] if len(stems) == 1 else min(stems, key=lambda stem: stem.distance_to(xy), default=None)
