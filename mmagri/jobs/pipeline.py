"""A frame's way from its instances to the targets that a robot gets. Every job takes this one way."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mmagri.card import calibrated
from mmagri.data.capture import Capture
from mmagri.geometry.depth_unit import contradicts_unit
from mmagri.geometry.depth_view import NO_CAMERA, NO_DEPTH, UNIT_IN_DOUBT, DepthView
from mmagri.geometry.reasons import ON_OBSTACLE
from mmagri.jobs.placing import in_robot_frame, place_all, refuse, unplaced
from mmagri.results import Instance, Result, Target
from mmagri.roles import KEEP_OUT, MAIN_STEM

if TYPE_CHECKING:
    from mmagri.jobs.base import Job

LOW_SCORE = "its score is under the threshold"


def find_targets(job: "Job", instances: list[Instance], capture: Capture) -> Result:
    """Return the targets that a robot may act on, in order. Each refused one is in `skipped`, with a reason.

    The job only proposes targets, and may add rules of its own. It cannot skip the other steps.
    """
    proposed = job.plan(instances, capture.size_wh)
    trusted = screen(job, proposed)
    return locate(job, trusted, capture)


def screen(job: "Job", proposed: Result) -> Result:
    """Calibrate the scores of a plan, and apply the filters that need no depth. Scoring stops after this."""
    result = replace(proposed, targets=[_calibrate(job, proposed, target) for target in proposed.targets])
    if reason := job.reason_against_frame(result.instances):
        return replace(refuse(result, lambda _: reason), refused=reason)
    for reason_against in (_on_obstacle, _scores_too_low):
        result = refuse(result, partial(reason_against, job, result))
    return result


def locate(job: "Job", trusted: Result, capture: Capture) -> Result:
    """Place the targets in metres as far as the frame's depth allows, apply the other filters, and order."""
    result, view = _place(job, trusted, capture)
    result = replace(result, no_measurement=capture.no_measurement)
    result = job.keep_limits(result, capture, view)
    result = job.apply_rules(result, capture, view)
    if view is not None and view.camera.pose is not None:
        result = in_robot_frame(result, view.camera.pose)
    return result


def _calibrate(job: "Job", result: Result, target: Target) -> Target:
    """A target without a raw score takes that of its instance."""
    is_cut = target.kind == "cut"
    if target.score is not None and not is_cut:
        return target
    raw_score = result.instances[target.instance].score if target.score is None else target.score
    calibration = job.card.cut_calibration if is_cut else job.card.instance_calibration
    return replace(target, score=calibrated(raw_score, calibration))


def _on_obstacle(job: "Job", result: Result, target: Target) -> str | None:
    if target.kind == "approach":  # the tool stops short of it
        return None
    for instance in result.instances:
        role = job.roles.get(instance.label)
        is_main_stem = role == MAIN_STEM and instance.score >= job.card.score_threshold
        is_obstacle = role == KEEP_OUT or (is_main_stem and target.kind == "cut")
        if is_obstacle and instance.region.contains(target.xy):
            return ON_OBSTACLE
    return None


def _scores_too_low(job: "Job", result: Result, target: Target) -> str | None:
    """Other targets than cuts go by the threshold of their instances."""
    return LOW_SCORE if target.kind == "cut" and (target.score or 0) < job.card.cut_threshold else None


def _place(job: "Job", trusted: Result, capture: Capture) -> tuple[Result, DepthView | None]:
    """Also return the depth that placed the targets, or None if there is none to trust."""
    if capture.depth_m is None:
        return unplaced(trusted, capture.no_xyz or NO_DEPTH), None
    if capture.camera is None:
        return unplaced(trusted, capture.no_xyz or NO_CAMERA), None
    view = DepthView(capture.depth_m, capture.camera)
    placed = place_all(trusted, partial(job.place, result=trusted, view=view))
    if replanned := job.replan(placed, view):
        placed = place_all(screen(job, replanned), partial(job.place, result=replanned, view=view))
    if capture.is_unit_assumed and contradicts_unit(placed.targets):
        return unplaced(trusted, UNIT_IN_DOUBT), None
    return placed, view
