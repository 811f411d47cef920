"""Where the robot may act, and the order in which it visits its targets."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
from pydantic import model_validator
from typing_extensions import Self

from mmagri.card import MAX_REACH_M
from mmagri.geometry.depth_view import NO_DEPTH, DepthView
from mmagri.geometry.surface import sample_pixels
from mmagri.jobs.placing import Xyz, refuse
from mmagri.results import Result, Target
from mmagri.settings import Settings, Share, between

TOO_NEAR = "min_depth_m: it is nearer"
TOO_FAR = "max_depth_m: it is farther away"
OUTSIDE_REGION = "workspace_region: it is outside"
OUTSIDE_BOX = "workspace_box_m: it is outside"
NO_POSE = "workspace_box_m cannot be kept: the camera has no pose"

Reach = Annotated[float, between(0.02, MAX_REACH_M)]


class WorkspaceSettings(Settings):
    min_depth_m: Annotated[float, between(0, MAX_REACH_M)] = 0.0
    max_depth_m: Reach | None = None
    workspace_region: tuple[Share, Share, Share, Share] | None = None
    """Left, top, right and bottom, as shares of the picture's width and height."""
    workspace_box_m: tuple[float, float, float, float, float, float] | None = None
    """The least x, y and z, then the greatest, in the robot's frame."""

    @model_validator(mode="after")
    def _check_workspace(self) -> Self:
        if self.max_depth_m is not None and self.min_depth_m >= self.max_depth_m:
            raise ValueError(f"min_depth_m must be less than max_depth_m, which is {self.max_depth_m:g}")
        if self.workspace_region and not _is_box(self.workspace_region):
            raise ValueError("workspace_region must be [left, top, right, bottom], and not be empty")
        if self.workspace_box_m and not _is_box(self.workspace_box_m):
            raise ValueError("workspace_box_m must be the least x, y and z, and then the greatest")
        if self.workspace_box_m:
            _, middle_side_m, _ = np.sort(np.subtract(self.workspace_box_m[3:], self.workspace_box_m[:3]))
            if middle_side_m > MAX_REACH_M:  # the longest side may be a whole row
                raise ValueError(f"workspace_box_m is in metres, and two of its sides are over {MAX_REACH_M}")
        return self


def keep_in_workspace(
    result: Result,
    view: DepthView | None,
    settings: WorkspaceSettings,
    point_of: Callable[[Target], Xyz | None],
) -> Result:
    """Move the targets that lie outside the workspace to `skipped`.

    `point_of` gives the point of the plant that a target acts on, in the optical frame.
    """

    def reason_against(target: Target) -> str | None:
        region, xyz = settings.workspace_region, point_of(target)
        # A pixel's centre is half a pixel from its corner.
        if region and not _contains(region, (np.array(target.xy) + 0.5) / result.size):
            return OUTSIDE_REGION
        if reason := _reason_by_depth(target, xyz, result, view, settings):
            return reason
        if settings.workspace_box_m is None:
            return None
        if view is None or xyz is None:
            return f"workspace_box_m cannot be kept: {target.no_xyz}"
        if view.camera.pose is None:
            return NO_POSE
        return None if _contains(settings.workspace_box_m, view.camera.pose[:3] @ (*xyz, 1)) else OUTSIDE_BOX

    return refuse(result, reason_against)


def in_visiting_order(groups: Sequence[Sequence[Target]]) -> list[Target]:
    """Join groups of targets, each in its own order, into one short path through the picture.

    The path starts with the leftmost group, and always goes on to the nearest that is left.
    """
    starts_xy = np.array([group[0].xy for group in groups]).reshape(-1, 2)
    is_done = np.zeros(len(groups), bool)
    distances = starts_xy[:, 0]
    path: list[Target] = []
    for _ in groups:
        index = int(np.where(is_done, np.inf, distances).argmin())
        is_done[index] = True
        path += groups[index]
        distances = np.linalg.norm(starts_xy - path[-1].xy, axis=1)
    return path


def _reason_by_depth(
    target: Target, xyz: Xyz | None, result: Result, view: DepthView | None, settings: WorkspaceSettings
) -> str | None:
    """A limit that cannot be checked refuses the target.

    Only the default `max_depth_m` is more lenient: it spares photos without depth, and may be checked on
    what a target grows from.
    """
    if xyz is None:
        for limit in ("min_depth_m", "max_depth_m"):
            if limit in settings.model_fields_set and getattr(settings, limit):
                return f"{limit} cannot be kept: {target.no_xyz}"
    elif xyz[2] < settings.min_depth_m:
        return TOO_NEAR
    if settings.max_depth_m is None or target.no_xyz == NO_DEPTH:
        return None
    depth_m = xyz[2] if xyz else _least_depth_of_support(target, result, view)
    if depth_m is None:
        return f"max_depth_m cannot be kept: {target.no_xyz}"
    return TOO_FAR if depth_m > settings.max_depth_m else None


def _least_depth_of_support(target: Target, result: Result, view: DepthView | None) -> float | None:
    """Return how near the main stem, truss or fruit of a target without `xyz` comes, if that is known.

    The next row's stalks are too thin to be placed, but what they grow from is not.
    """
    own = None if target.kind == "cut" else target.instance
    support = target.details.get("main_stem", target.details.get("truss", own))
    if support is None or view is None:
        return None
    readings = view.read(sample_pixels(result.instances[support]))
    readings = readings[np.isfinite(readings)]
    return float(np.quantile(readings, 0.1)) if len(readings) else None


def _is_box(corners: Sequence[float]) -> bool:
    least, greatest = np.reshape(corners, (2, -1))
    return bool((least < greatest).all())


def _contains(corners: Sequence[float], point: np.ndarray) -> bool:
    least, greatest = np.reshape(corners, (2, -1))
    return bool(((least <= point) & (point <= greatest)).all())
