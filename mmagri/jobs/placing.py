"""What the jobs share in giving their targets a place in space."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from mmagri.geometry.axis import Anchor, fit_axis
from mmagri.geometry.depth_view import DepthView, NoDepth
from mmagri.geometry.tool import as_quaternion
from mmagri.results import Result, Skipped, Target

Xyz = tuple[float, float, float]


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


def unplaced(result: Result, reason: str) -> Result:
    return replace(result, targets=[replace(target, no_xyz=reason) for target in result.targets])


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
    turn = Rotation.from_matrix(pose[:3, :3])

    def moved(xyz: Xyz, is_point: bool = True) -> Xyz:
        return as_xyz(pose[:3] @ (*xyz, is_point))

    targets = [
        replace(
            target,
            xyz=target.xyz and moved(target.xyz),
            direction_xyz=target.direction_xyz and moved(target.direction_xyz, is_point=False),
            junction_xyz=target.junction_xyz and moved(target.junction_xyz),
            orientation=target.orientation and as_quaternion(turn * Rotation.from_quat(target.orientation)),
            details={key: moved(x) if key.endswith("_xyz") else x for key, x in target.details.items()},
        )
        for target in result.targets
    ]
    return replace(result, targets=targets, xyz_frame="robot")


def pixels_per_mm(cut: Target, view: DepthView) -> float:
    """Across the line of sight, at a placed cut. So a stalk that slants away keeps a longer stub."""
    assert cut.xyz is not None
    return view.focal_px / (1000 * cut.xyz[2])


def refuse(result: Result, reason_against: Callable[[Target], str | None]) -> Result:
    """Move each target against which there is a reason to `skipped`."""
    targets, skipped = [], list(result.skipped)
    for target in result.targets:
        if reason := reason_against(target):
            skipped.append(refusal_of(target, reason))
        else:
            targets.append(target)
    return replace(result, targets=targets, skipped=skipped)


def refusal_of(target: Target, reason: str) -> Skipped:
    """A picking cut is refused under its truss."""
    return Skipped(target.kind, target.details.get("truss", target.instance), reason, target.xy)
