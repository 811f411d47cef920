"""Fruit: the centre and size of each."""

from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from mmagri.data.capture import Capture
from mmagri.geometry.depth_view import DepthView, NoDepth
from mmagri.geometry.sphere import fit_sphere
from mmagri.geometry.surface import find_surface
from mmagri.jobs.base import Job
from mmagri.jobs.placing import as_xyz
from mmagri.jobs.registry import register_job
from mmagri.jobs.workspace import WorkspaceSettings, in_visiting_order
from mmagri.results import Instance, Result, Target


@register_job("fruit")
class Fruit(Job):
    settings_class = WorkspaceSettings
    settings: WorkspaceSettings
    config = "fruit/fieldnet_mnv4-s_fruit.py"
    box_config = "fruit/fieldnet-box_mnv4-s_fruit.py"
    scenes = "fruit"

    def plan(self, instances: list[Instance], size_wh: tuple[int, int]) -> Result:
        targets = [
            Target("fruit", index, xy, details={"diameter_px": diameter})
            for index, (xy, diameter) in enumerate(map(_circle, instances))
        ]
        return Result(size_wh, instances, targets)

    def place(self, target: Target, result: Result, view: DepthView) -> Target:
        """Fruit that is not round has no centre, but keeps the point of its surface."""
        fruit, details = result.instances[target.instance], dict(target.details)
        with suppress(NoDepth):
            details["surface_xyz"] = as_xyz(view.point(target.xy, find_surface(view, fruit).middle_m))
        try:
            sphere = fit_sphere(view, fruit, stands_out="surface_xyz" in details)
        except NoDepth as reason:
            return replace(target, details=details, no_xyz=str(reason))
        return replace(
            target, xyz=as_xyz(sphere.centre_xyz), details=details | {"diameter_m": 2 * sphere.radius_m}
        )

    def apply_rules(self, result: Result, capture: Capture, view: DepthView | None) -> Result:
        return replace(result, targets=in_visiting_order([[fruit] for fruit in result.targets]))


def _circle(fruit: Instance) -> tuple[tuple[float, float], float]:
    """The smallest circle round a mask is the fruit's own while half of its rim shows."""
    if fruit.mask is None:
        x1, y1, x2, y2 = fruit.box
        return ((x1 + x2 - 1) / 2, (y1 + y2 - 1) / 2), max(x2 - x1, y2 - y1)
    outlines, _ = cv2.findContours(
        fruit.mask.pixels.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    (x, y), radius = cv2.minEnclosingCircle(np.concatenate(outlines))
    return (x + fruit.mask.x, y + fruit.mask.y), 2 * radius + 1  # outlines run through pixel centres
