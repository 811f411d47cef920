"""Each placed target's `orientation`, and the refusal of cuts at which the tool does not fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mmagri.geometry.depth_view import DepthView
from mmagri.geometry.obstacles import Obstacles
from mmagri.geometry.reasons import CONTINUES_STEM
from mmagri.geometry.tool import Tool, choose_way_in, may_be_in_the_way, tool_orientation
from mmagri.jobs.main_stems import MainStem
from mmagri.jobs.placing import Xyz, as_xyz, refusal_of
from mmagri.results import Result, Target
from mmagri.roles import LATERAL

TOOL_HITS = "tool_size_mm: the tool would hit the "
"""The start of a `Skipped.reason`. The class of what it would hit follows."""


def find_obstacles(
    result: Result, roles: Mapping[str, str], stems: Sequence[MainStem], view: DepthView, tool: Tool
) -> Obstacles:
    """Collect the instances that have a role and are no laterals, and the hidden stretches of main stems.

    Those that the tool cannot reach at any of the placed targets are left out.
    """
    boxes_xyxy = np.add([instance.box for instance in result.instances], (-1, -1, 1, 1))
    cuts_xyz = np.array([target.xyz for target in result.targets if target.xyz])
    is_near = may_be_in_the_way(boxes_xyxy, view.camera, cuts_xyz, tool)
    lines = {stem.instance: stem.line for stem in stems}
    may_be_stems = {skipped.instance for skipped in result.skipped if skipped.reason == CONTINUES_STEM}
    parts = []
    for index, instance in enumerate(result.instances):
        if roles.get(instance.label) in (None, LATERAL) and index not in may_be_stems:
            continue
        if (is_near[index] or index in lines) and (region := instance.region).area:
            hidden_xy = lines[index].body_xy() if index in lines else None
            parts.append(Obstacles.of_mask(view, region, index, hidden_xy))
    return Obstacles.joined(parts)


def add_tool_poses(result: Result, view: DepthView, obstacles: Obstacles, tool: Tool | None) -> Result:
    """Give the placed targets their `orientation` and `junction_xyz`, in the optical frame.

    Without a `tool`, a usual one chooses the way in, no cut is refused, and `tool_checked` is false.
    """
    targets, skipped = [], list(result.skipped)
    for target in result.targets:
        if target.xyz is None:
            targets.append(target)
        elif target.direction_xyz is None:
            targets.append(_facing(target))
        else:
            axis = np.array(target.direction_xyz)
            others = obstacles.without(target.instance)
            way_in = choose_way_in(np.array(target.xyz), axis, others, tool or Tool())
            if tool is not None and way_in.blocked_by is not None:
                skipped.append(refusal_of(target, TOOL_HITS + result.instances[way_in.blocked_by].label))
            else:
                orientation = tool_orientation(axis, way_in.direction)
                posed = replace(target, orientation=orientation, junction_xyz=_junction(target, view))
                targets.append(replace(posed, details=target.details | {"tool_checked": tool is not None}))
    return replace(result, targets=targets, skipped=skipped)


def _facing(target: Target) -> Target:
    """Point the tool along the line of sight, with the camera's own roll."""
    sight = np.array(target.xyz)
    return replace(target, orientation=tool_orientation(np.cross((0, 1, 0), sight), sight))


def _junction(cut: Target, view: DepthView) -> Xyz | None:
    """Follow the stalk's axis back to where it passes nearest to the junction's line of sight."""
    if cut.junction is None:
        return None
    xyz, axis, sight = np.array(cut.xyz), np.array(cut.direction_xyz), view.point(cut.junction, 1)
    across = axis - (axis @ sight) / (sight @ sight) * sight
    return as_xyz(xyz - (xyz @ across) / (axis @ across) * axis)
