"""What all jobs share. By itself it is the job of a model that finds instances and no targets."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.data.classes import class_key
from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.geometry.depth_view import NO_CAMERA, NO_DEPTH, UNIT_IN_DOUBT, DepthView
from mmagri.geometry.surface import find_surface
from mmagri.jobs.placing import Xyz, as_xyz, in_robot_frame, place_all, without_unplaced_cuts
from mmagri.results import Instance, Result, Target
from mmagri.scoring.cut_matches import CutVerdicts
from mmagri.scoring.instances import choose_instance_threshold, choose_pixel_threshold, score_instances
from mmagri.scoring.tables import Table

Predictions = Sequence[Sequence[Instance]]
"""For each photo, its instances down to the score floor."""

NO_ROLE = "none"


class Run:
    """One `predict` over frames in order, for what a job reports of them together."""

    def add(self, result: Result) -> Result:
        """The result, with whatever earlier frames add to it."""
        return result

    def write(self, out: Path) -> list[Path]:
        """Write the run's own files into the folder `out`, and return their paths."""
        return []


class Job:
    config: str = "_base_/models/fieldnet.py"
    """The recommended config, below `configs/`."""
    box_config: str | None = None
    """What takes its place where the labels are boxes."""
    scenes: str = "pruning"
    """The synthetic scenes on which exports are compared and benchmarks run."""
    needs_masks: bool = False
    tracks_targets: bool = True
    """Whether a target is one place on a plant, to be followed from frame to frame."""
    names_by_role: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Each role, with the class names that have it by default."""
    headlines: ClassVar[Mapping[str, str]] = {}
    """The figures to show first, with their titles."""

    # Setting up a model

    def assign_roles(self, classes: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
        """Each class's role: as `given` by the user, or as its name says. Other classes play no part."""
        if given and not self.names_by_role:
            raise InputError("This config's job has no roles. Leave out --role, or use --drop and --rename.")
        by_name = {name: role for role, names in self.names_by_role.items() for name in names}
        roles = {name: by_name.get(re.sub("[ -]", "_", class_key(name))) for name in classes}
        for name, role in given.items():
            if role not in (*self.names_by_role, NO_ROLE):
                raise InputError(
                    f"--role {name}={role}: use one of {', '.join(self.names_by_role)} or {NO_ROLE}."
                )
            roles[name] = role
        played = self.complete_roles(roles)
        return {name: role for name, role in played.items() if role and role != NO_ROLE}

    def complete_roles(self, roles: dict[str, str | None]) -> dict[str, str | None]:
        """Fill in the classes that have None where that is safe, and refuse roles that cannot do the job."""
        return roles

    def unused_classes(self, classes: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        """The classes that this job's model does not learn."""
        return []

    def read_settings(self, settings: Mapping[str, Any]) -> Any:
        """The config's `job` settings in the form the job uses. Raises TypeError or ValueError."""
        if settings:
            raise TypeError("this job has no settings")

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        try:
            self.read_settings(settings)
        except (TypeError, ValueError) as error:
            raise InputError(f"The job's settings {dict(settings)} cannot be used: {error}") from error

    def measure_settings(self, samples: Sequence[Sample], card: ModelCard) -> dict[str, Any]:
        """Settings that follow from the training photos. The config's own take their place."""
        return {}

    # On the robot

    def inspect(self, instances: list[Instance], capture: Capture, card: ModelCard) -> list[Instance]:
        """Add to the instances what only the frame's pixels can tell."""
        return instances

    def plan(self, instances: list[Instance], size_wh: tuple[int, int], card: ModelCard) -> Result:
        """What to do about the instances that reached the threshold."""
        return Result(size_wh, instances)

    def place(self, target: Target, result: Result, view: DepthView, card: ModelCard) -> Target:
        """One target of a plan, with its `xyz` in the optical frame. Raises `NoDepth`."""
        surface = find_surface(view, result.instances[target.instance])
        return replace(target, xyz=as_xyz(view.point(target.xy, surface.middle_m)))

    def replan(self, placed: Result, view: DepthView, card: ModelCard) -> Result:
        """For a job with the setting `clearance_mm`: the plan again, now that its cuts' depths are known."""
        return placed

    def locate(self, result: Result, capture: Capture, card: ModelCard) -> Result:
        """The plan in metres: each target gets an `xyz`, or else a `no_xyz`. Jobs leave this as it is."""
        keeps_millimetres = card.job_settings.get("clearance_mm") is not None
        if capture.depth_m is None or capture.camera is None or capture.is_unit_in_doubt:
            reason = NO_DEPTH if capture.depth_m is None else UNIT_IN_DOUBT if capture.camera else NO_CAMERA
            result = replace(result, targets=[replace(target, no_xyz=reason) for target in result.targets])
        else:
            view = DepthView(capture.depth_m, capture.camera)
            result = place_all(result, partial(self.place, result=result, view=view, card=card))
            if keeps_millimetres:
                result = self.replan(result, view, card)
                result = place_all(result, partial(self.place, result=result, view=view, card=card))
            if capture.camera.pose is not None:
                result = in_robot_frame(result, capture.camera.pose)
        return without_unplaced_cuts(result) if keeps_millimetres else result

    def fixed_point(self, target: Target) -> Xyz | None:
        """By what a placed target is tracked: a point that is the same from wherever the camera looks."""
        return target.xyz

    def draw(self, picture: np.ndarray, result: Result) -> None:
        """Add to a picture that shows the instances and targets already."""

    def start_run(self, card: ModelCard) -> Run:
        return Run()

    # Scoring

    def main_metric(self, card: ModelCard) -> str:
        """The figure that chooses `best.pth`."""
        return {"boxes": "box/ap", "semantic": "pixel/iou"}.get(card.output, "mask/ap")

    def choose_threshold(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> float:
        if self.main_metric(card).startswith("pixel/"):
            return choose_pixel_threshold(samples, predictions, card.classes, masks=card.output != "boxes")
        return choose_instance_threshold(samples, predictions, masks=card.output != "boxes")

    def figures(
        self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard
    ) -> dict[str, float]:
        """The job's own figures, at the card's threshold. A count is an int."""
        return {}

    def score(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
        return instance_figures(samples, predictions, card) | self.figures(samples, predictions, card)

    def tables(self, metrics: Mapping[str, float]) -> list[Table]:
        """The report's tables of the job's own figures."""
        return []

    def judge(self, sample: Sample, result: Result, card: ModelCard) -> CutVerdicts | None:
        """For a job that cuts: the verdicts by which the report ranks and marks its pictures."""
        return None

    def results(
        self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard
    ) -> Iterator[Result]:
        """What a robot would get for each photo."""
        for sample, kept in zip(samples, above_threshold(predictions, card), strict=True):
            yield self.plan(kept, sample.size_wh, card)


def instance_figures(
    samples: Sequence[Sample], predictions: Predictions, card: ModelCard
) -> dict[str, float]:
    return score_instances(
        samples, predictions, card.classes, card.score_threshold, masks=card.output != "boxes"
    )


def above_threshold(predictions: Predictions, card: ModelCard) -> list[list[Instance]]:
    return [
        [instance for instance in found if instance.score >= card.score_threshold] for found in predictions
    ]
