"""What all jobs share. By itself it is the job of a model that finds instances and no targets."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.data.classes import class_key
from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.geometry.depth_view import DepthView
from mmagri.geometry.surface import find_surface
from mmagri.jobs.placing import Xyz, as_xyz
from mmagri.jobs.workspace import WorkspaceSettings, keep_in_workspace
from mmagri.results import Instance, Result, Target
from mmagri.roles import NAMES_BY_ROLE
from mmagri.settings import Settings

NO_ROLE = "none"


def role_key(name: str) -> str:
    """Return a class's name as the tables of roles spell it: `Main Stem` becomes `main_stem`."""
    return re.sub("[ -]", "_", class_key(name))


def role_named(name: str, names_by_role: Mapping[str, Sequence[str]] = NAMES_BY_ROLE) -> str | None:
    """Return the role that a class has by its name alone, if any."""
    key = role_key(name)
    return next((role for role, names in names_by_role.items() if key in names), None)


class Run:
    """One `predict` over frames in order, for what a job reports of them together."""

    files: tuple[str, ...] = ()
    """The names of the files that `write` may make."""
    keeps_history: bool = True
    """Set it to False for an endless stream, on which `write` is never called."""

    def add(self, result: Result) -> Result:
        """Return the result with whatever earlier frames add to it."""
        return result

    def write(self, out: Path) -> list[Path]:
        """Write the run's own files into the folder `out`, and return their paths."""
        return []


class Job:
    """One model's job. The class methods serve before there is a model, when only the labels are known."""

    settings_class: type[Settings] = Settings
    """What the config's `job` and `--settings` may say."""
    config: str = "_base_/models/fieldnet.py"
    """The recommended config, below `configs/`."""
    box_config: str | None = None
    """The recommended config where the labels are boxes."""
    plant_config: str | None = None
    """The recommended config where the labels mix masks and boxes, or have masks of all `plant_roles`."""
    plant_roles: tuple[str, ...] = ()
    scenes: str = "pruning"
    """The synthetic scenes on which exports are compared and benchmarks run."""
    needs_masks: bool = False
    sees_faint_instances: bool = False
    """Whether `plan` gets the instances under the threshold too, down to the score floor."""
    tracks_targets: bool = True
    """Whether a target is one place on a plant, to be followed from frame to frame."""
    gives_cuts: ClassVar[bool] = False
    """Whether its targets are cuts, which have a threshold of their own."""
    names_by_role: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Each role, with the class names that have it by default."""

    def __init__(self, card: ModelCard) -> None:
        self.card = card
        self.roles = dict(card.roles)
        """The role of each class that has one."""
        self.settings = self.settings_class.parse(card.job_settings)

    def classes_with_role(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    # Setting up a model

    @classmethod
    def role_by_name(cls, name: str) -> str | None:
        """Return the role that a class has by default, if its name gives one."""
        return role_named(name, cls.names_by_role)

    @classmethod
    def assign_roles(cls, classes: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
        """Map each class to the role that the user has `given`, or that its name says. Others get none."""
        if given and not cls.names_by_role:
            raise InputError("This config's job has no roles. Leave out --role, or use --drop and --rename.")
        roles = {name: cls.role_by_name(name) for name in classes}
        for name, role in given.items():
            if role not in (*cls.names_by_role, NO_ROLE):
                raise InputError(
                    f"--role {name}={role}: use one of {', '.join(cls.names_by_role)} or {NO_ROLE}."
                )
            roles[name] = role
        played = cls.complete_roles(roles)
        return {name: role for name, role in played.items() if role and role != NO_ROLE}

    @classmethod
    def complete_roles(cls, roles: dict[str, str | None]) -> dict[str, str | None]:
        """Fill in the classes that have None where that is safe, and refuse roles that cannot do the job."""
        return roles

    @classmethod
    def unused_classes(cls, classes: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        """Return the classes that this job's model does not learn."""
        return []

    def measure_settings(self, samples: Sequence[Sample]) -> dict[str, Any]:
        """Return settings that follow from the training photos. The config overrides them."""
        return {}

    # On the robot

    def check_threshold(self, score_threshold: float) -> None:
        """Raise InputError if the settings do not hold for this model when it predicts at this threshold."""

    def inspect(self, instances: list[Instance], capture: Capture) -> list[Instance]:
        """Add to the instances what only the frame's pixels can tell."""
        return instances

    def plan(self, instances: list[Instance], size_wh: tuple[int, int]) -> Result:
        """Propose targets in pixels. `pipeline.find_targets` then calibrates, places and filters them."""
        return Result(size_wh, instances)

    def reason_against_frame(self, instances: Sequence[Instance]) -> str | None:
        """Return why no target of a frame with these instances can be trusted, or None."""
        return None

    def place(self, target: Target, result: Result, view: DepthView) -> Target:
        """Return one target of a plan with its `xyz` in the optical frame. Raises `NoDepth`."""
        surface = find_surface(view, result.instances[target.instance])
        return replace(target, xyz=as_xyz(view.point(target.xy, surface.middle_m)))

    def replan(self, placed: Result, view: DepthView) -> Result | None:
        """Return a new plan, if a setting in millimetres needs one now that the targets' depths are known."""
        return None

    def keep_limits(self, result: Result, capture: Capture, view: DepthView | None) -> Result:
        """Refuse the placed targets that break a limit of the robot's. `view` is None without depth."""
        if isinstance(self.settings, WorkspaceSettings):
            return keep_in_workspace(result, view, self.settings, self.fixed_point)
        return result

    def apply_rules(self, result: Result, capture: Capture, view: DepthView | None) -> Result:
        """Choose among the targets that keep the limits, and order them. They are in the optical frame."""
        return result

    def fixed_point(self, target: Target) -> Xyz | None:
        """Return the point of the plant that a target acts on, which is the same from every viewpoint."""
        return target.xyz

    @staticmethod
    def draw(picture: np.ndarray, result: Result) -> None:
        """Add to a picture that shows the instances and targets already."""

    def start_run(self, card: ModelCard) -> Run:
        """Begin a sequence of frames, with the settings on `card`."""
        return Run()
