"""A frame's main stems: which end of each is its base, and each cut's stem and rank along it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mmagri.card import ModelCard
from mmagri.geometry import merge_branches
from mmagri.geometry.camera import Camera
from mmagri.geometry.outline import outline_of
from mmagri.geometry.stem_line import StemLine
from mmagri.masks import Mask
from mmagri.results import Result, Target
from mmagri.roles import BRANCH, MAIN_STEM, geometry_role

Up = Literal["top", "bottom", "left", "right"]

_UP_XY = {"top": (0, -1), "bottom": (0, 1), "left": (-1, 0), "right": (1, 0)}
_OWN_STEM_SHARE = 0.08
"""Of the frame's long side. A stem that is farther than this from a junction is another plant's."""
_LEAST_RISE = 0.25
"""A stem that rises by less than this share of its length, about 15 degrees, may start at either end."""


@dataclass(frozen=True)
class MainStem:
    members: tuple[int, ...]
    """The indices of its instances, the largest first."""
    line: StemLine
    starts_at_base: bool
    """Whether `line` is known to run from the plant's base towards its top."""

    @property
    def instance(self) -> int:
        """The index by which cuts name it."""
        return self.members[0]


def find_main_stems(result: Result, card: ModelCard, up: Up | None, camera: Camera | None) -> list[MainStem]:
    """Join the pieces of main stem that reach the card's threshold.

    `up` is a side of the picture. None takes the robot's z axis.
    """
    roles, masks = dict(card.roles), {}
    for index, instance in enumerate(result.instances):
        is_stem = roles.get(instance.label) in (MAIN_STEM, BRANCH)
        if is_stem and instance.mask and instance.score >= card.score_threshold:
            masks[index] = instance.mask
    indices = list(masks)
    given = [geometry_role(roles[result.instances[index].label]) for index in indices]
    stems = []
    for branch in merge_branches(list(masks.values()), given, card.view_size(result.size)):
        if branch.role != MAIN_STEM:
            continue
        members = sorted((indices[i] for i in branch.members), key=lambda index: -masks[index].area)
        line = StemLine.fit(Mask.union([masks[index] for index in members]))
        rise = _rise(line, up, camera)
        rising = line if rise >= 0 else StemLine(line.points_xy[::-1], line.radii_px[::-1])
        stems.append(MainStem(tuple(members), rising, abs(rise) >= _LEAST_RISE))
    return stems


def nearest_stem(stems: Sequence[MainStem], points_xy: np.ndarray) -> tuple[MainStem, float, float]:
    """Return the stem nearest to any of some points (n, 2), the place along it and the gap, in pixels."""
    places = [(stem, *stem.line.nearest(points_xy)) for stem in stems]
    return min(places, key=lambda place: place[2])


def rank_cuts(result: Result, stems: Sequence[MainStem]) -> Result:
    """Give each cut that has a junction the details `main_stem`, `rank` and `rank_from_base`.

    A lateral that touches the stem and got no cut keeps its rank, so that the next does not move up.
    """
    if not stems:
        return result
    # For each stem: the place along it of each lateral, with the index of its cut, or -1.
    laterals: dict[int, list[tuple[float, int]]] = {stem.instance: [] for stem in stems}
    for index, cut in enumerate(result.targets):
        if cut.junction:
            stem, along_px, gap_px = nearest_stem(stems, np.array(cut.junction))
            if gap_px < _OWN_STEM_SHARE * max(result.size):
                laterals[stem.instance].append((along_px, index))
    uncut = {skipped.instance for skipped in result.skipped} - {cut.instance for cut in result.targets}
    for instance in uncut:
        if (mask := result.instances[instance].mask) and mask.area:
            outline = outline_of(mask)
            stem, along_px, gap_px = nearest_stem(stems, outline.points_xy)
            if gap_px < outline.width and instance not in stem.members:
                laterals[stem.instance].append((along_px, -1))

    targets = list(result.targets)
    for stem in stems:
        for rank, (_, index) in enumerate(sorted(laterals[stem.instance]), start=1):
            if index >= 0:
                ranked = {"main_stem": stem.instance, "rank": rank, "rank_from_base": stem.starts_at_base}
                targets[index] = replace(targets[index], details=targets[index].details | ranked)
    return replace(result, targets=targets)


def by_plant(targets: Sequence[Target]) -> list[list[Target]]:
    """Group the cuts of each main stem by rank, and put each truss's approach before its cut."""
    groups: dict[int, list[Target]] = {}
    for target in sorted(targets, key=lambda target: (target.kind == "cut", target.details.get("rank", 0))):
        plant = target.details.get("main_stem", target.details.get("truss", target.instance))
        groups.setdefault(plant, []).append(target)
    return list(groups.values())


def _rise(line: StemLine, up: Up | None, camera: Camera | None) -> float:
    """From -1 to 1: how steeply the line climbs from its first point to its last. 0 if up is not known."""
    chord = line.points_xy[-1] - line.points_xy[0]
    if up is not None:
        up_xy = np.array(_UP_XY[up], float)
    elif camera is not None and camera.pose is not None:
        # How a point on the stem moves in the picture as it goes up: not at all, if it is seen from above.
        robot_z, ray = camera.pose[2, :3], camera.pixels_to_rays(line.points_xy.mean(axis=0))[0]
        up_xy = robot_z[:2] - robot_z[2] * ray[:2]
    else:
        return 0.0
    return float(chord @ up_xy / max(np.hypot(*chord), 1e-9))
