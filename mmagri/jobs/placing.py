"""What the jobs share in giving their targets a place in space."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mmagri.geometry.axis import Anchor, fit_axis
from mmagri.geometry.depth_view import DepthView, NoDepth
from mmagri.results import Result, Skipped, Target

Xyz = tuple[float, float, float]
NEEDS_DEPTH = "clearance_mm cannot be kept: "
"""The start of a `Skipped.reason`. The target's `no_xyz` follows."""


def as_xyz(vector: np.ndarray) -> Xyz:
    x, y, z = vector.tolist()
    return x, y, z


def place_all(result: Result, place: Callable[[Target], Target]) -> Result:
    """`place` gives a target its `xyz` in the optical frame, or raises `NoDepth`."""
    targets = []
    for target in result.targets:
        try:
            targets.append(place(target))
        except NoDepth as reason:
            targets.append(replace(target, no_xyz=str(reason)))
    return replace(result, targets=targets, xyz_frame="camera")


def place_cut(cut: Target, result: Result, view: DepthView, anchor: Anchor | None = None) -> Target:
    mask = result.instances[cut.instance].mask
    assert mask is not None
    axis = fit_axis(view, mask, cut.xy, cut.direction or (1, 0), anchor)
    details = cut.details | {"diameter_m": 2 * axis.radius_m}
    return replace(
        cut, xyz=as_xyz(axis.xyz), direction_xyz=cut.direction and as_xyz(axis.direction), details=details
    )


def in_robot_frame(result: Result, pose: np.ndarray) -> Result:
    """Details whose names end in `_xyz` are points, and move too."""

    def moved(xyz: Xyz, is_point: bool = True) -> Xyz:
        return as_xyz(pose[:3] @ (*xyz, is_point))

    targets = [
        replace(
            target,
            xyz=target.xyz and moved(target.xyz),
            direction_xyz=target.direction_xyz and moved(target.direction_xyz, is_point=False),
            details={key: moved(x) if key.endswith("_xyz") else x for key, x in target.details.items()},
        )
        for target in result.targets
    ]
    return replace(result, targets=targets, xyz_frame="robot")


def pixels_per_mm(cut: Target, view: DepthView) -> float:
    """Across the line of sight, at a placed cut. So a stalk that slants away keeps a longer stub."""
    assert cut.xyz is not None
    return view.focal_px / (1000 * cut.xyz[2])


def without_unplaced_cuts(result: Result) -> Result:
    """Refuse the cuts that have no `xyz`. A picking cut is refused under its truss."""
    unplaced = [x for x in result.targets if x.kind == "cut" and x.xyz is None]
    refusals = [
        Skipped("cut", x.details.get("truss", x.instance), f"{NEEDS_DEPTH}{x.no_xyz}") for x in unplaced
    ]
    targets = [target for target in result.targets if target not in unplaced]
    return replace(result, targets=targets, skipped=result.skipped + refusals)
