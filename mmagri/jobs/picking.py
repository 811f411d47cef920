"""Picking: an approach point for each ripe truss, and a cut on its stem.

`Truss` and `stem.Stem` are the job's two models, each of which also runs alone. `Picking` plans from the
instances of both, whether the two found them or one network did.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import PositiveFloat, model_validator
from typing_extensions import Self

from mmagri.data.capture import Capture
from mmagri.data.classes import class_key
from mmagri.errors import InputError
from mmagri.geometry.axis import Anchor
from mmagri.geometry.depth_view import PLANT_UNSEEN, DepthView, NoDepth
from mmagri.geometry.marked_cuts import cut_at_point, truss_chances
from mmagri.geometry.picking.cut_points import CLEARANCE, truss_width
from mmagri.geometry.picking.ripeness import red_share
from mmagri.geometry.pruning.branch import image_scale
from mmagri.geometry.reasons import SECOND_CUT, NoCut
from mmagri.geometry.surface import find_surface
from mmagri.jobs.cutting import CutSettings, CuttingJob
from mmagri.jobs.picking_parts import PickingParts
from mmagri.jobs.placing import Xyz, as_xyz, pixels_per_mm, place_cut
from mmagri.jobs.registry import register_job
from mmagri.results import Instance, Result, Skipped, Target
from mmagri.roles import (
    FRUIT,
    KEEP_OUT,
    LATERAL,
    LEAVE,
    MAIN_STEM,
    NAMES_BY_ROLE,
    PEDUNCLE,
    PICK,
    TRUSS,
    TRUSS_ROLES,
)
from mmagri.settings import between

NOT_RIPE = "not ripe"
NO_PEDUNCLE = "no peduncle in view leads to this truss"


class PickingSettings(CutSettings):
    method: Literal["skeleton", "plant", "hough"] = "skeleton"
    clearance: Annotated[float, between(0.01, 3)] = CLEARANCE
    approach_m: Annotated[float, between(0, 1)] = 0.10
    min_red_share: Annotated[float, between(0, 1)] = 0.6
    stem_to_truss: Annotated[float, between(0.005, 1)] = 0.09
    """A stem's width as a share of its truss's."""
    stem_width_px: PositiveFloat = 8.0
    """How wide the stem model saw stems in training."""

    @model_validator(mode="after")
    def _check_clearance(self) -> Self:
        if self.clearance_mm and self.method == "hough":
            raise ValueError("the hough method keeps no clearance, so leave out clearance_mm")
        return self


class PickingPart(CuttingJob):
    settings_class = PickingSettings
    settings: PickingSettings
    scenes = "picking"
    names_by_role = NAMES_BY_ROLE | {
        PICK: (*NAMES_BY_ROLE[PICK], "ripe", "red"),
        LEAVE: (*NAMES_BY_ROLE[LEAVE], "unripe", "green", "half_ripe"),
        PEDUNCLE: (*NAMES_BY_ROLE[PEDUNCLE], "stem", "stalk"),
    }

    @classmethod
    def assign_roles(cls, classes: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
        """A class named `stem` or `stalk` is cut only where nothing suggests that it is a main stem."""
        # The picking paper calls the peduncle a stem, and so may `--role`.
        given = {name: PEDUNCLE if role == "stem" else role for name, role in given.items()}
        vague = [name for name in classes if class_key(name) in ("stem", "stalk") and name not in given]
        others = {given.get(name) or cls.role_by_name(name) for name in classes if name not in vague}
        if MAIN_STEM not in others and (others & {PEDUNCLE, LATERAL} or len(vague) > 1):
            given |= {name: MAIN_STEM for name in vague if class_key(name) == "stem" or PEDUNCLE in others}
        elif PEDUNCLE in others:
            given |= dict.fromkeys(vague, KEEP_OUT)
        return super().assign_roles(classes, given)


@register_job("truss")
class Truss(PickingPart):
    config = "picking/fieldnet-box_mnv4-s_truss.py"
    sees_faint_instances = gives_cuts = False

    @classmethod
    def complete_roles(cls, roles: dict[str, str | None]) -> dict[str, str | None]:
        if list(roles.values()) in ([None], [FRUIT]):
            return dict.fromkeys(roles, TRUSS)
        if not {PICK, TRUSS} & set(roles.values()):
            raise InputError(
                f"Picking cannot tell what to pick from the classes {', '.join(roles)}. Say so with "
                "--role NAME=pick, or with --role NAME=truss for a class that is picked when it is red."
            )
        return roles

    @classmethod
    def unused_classes(cls, classes: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        return [name for name in classes if roles.get(name) == PEDUNCLE]

    def inspect(self, instances: list[Instance], capture: Capture) -> list[Instance]:
        threshold = self.card.score_threshold
        fruit = [x.box for x in instances if self.roles.get(x.label) == FRUIT and x.score >= threshold]
        return [
            replace(x, details={"red_share": red_share(capture.bgr, x.box, fruit)})
            if self.roles.get(x.label) == TRUSS
            else x
            for x in instances
        ]

    def plan(self, instances: list[Instance], size_wh: tuple[int, int]) -> Result:
        result = Result(size_wh, instances)
        for index, truss in enumerate(instances):
            is_faint = self.sees_faint_instances and not self.is_sure(truss)
            if is_faint or self.roles.get(truss.label) not in TRUSS_ROLES:
                continue
            if self.is_to_pick(truss.label, truss.details.get("red_share", 0)):
                result.targets.append(_approach(index, truss))
            else:
                result.skipped.append(Skipped("approach", index, NOT_RIPE))
        return result

    def place(self, target: Target, result: Result, view: DepthView) -> Target:
        """On the line of sight, `approach_m` before the truss's nearest part."""
        front = view.point(target.xy, find_surface(view, result.instances[target.instance]).front_m)
        xyz = front * (1 - self.settings.approach_m / np.linalg.norm(front))
        return replace(target, xyz=as_xyz(xyz), details=target.details | {"truss_xyz": as_xyz(front)})

    def fixed_point(self, target: Target) -> Xyz | None:
        return target.details.get("truss_xyz", target.xyz)

    def is_to_pick(self, name: str, red: float) -> bool:
        """The class marked for picking; where none is, a truss that is red enough."""
        if PICK in self.roles.values():
            return self.roles.get(name) == PICK
        return self.roles.get(name) == TRUSS and red >= self.settings.min_red_share


@register_job("picking")
class Picking(Truss):
    config = "picking/fieldnet_mnv4-s_picking.py"
    plant_config = "picking/fieldnet-plant_dinov2-s_picking.py"
    plant_roles = (MAIN_STEM, PEDUNCLE)
    needs_masks = sees_faint_instances = gives_cuts = True

    @classmethod
    def complete_roles(cls, roles: dict[str, str | None]) -> dict[str, str | None]:
        if PEDUNCLE not in roles.values():
            raise InputError(
                f"None of the classes {', '.join(roles)} is a peduncle. Name it with --role NAME=peduncle; "
                "or, where the two are labelled apart, run `mmagri train truss` and `mmagri train stem`."
            )
        return {name: role or KEEP_OUT for name, role in super().complete_roles(roles).items()}

    @classmethod
    def unused_classes(cls, classes: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        return []

    def place(self, target: Target, result: Result, view: DepthView) -> Target:
        """A stem's depth must suit that of its truss, which a sensor misses far less often."""
        if target.kind != "cut":
            return super().place(target, result, view)
        truss = result.instances[target.details["truss"]]
        try:
            surface = find_surface(view, truss)
        except NoDepth as error:
            raise NoDepth(PLANT_UNSEEN) from error
        gap_px = math.dist(target.xy, np.clip(target.xy, truss.box[:2], truss.box[2:]))
        slack_m = surface.width_m / 2 + view.to_metres(gap_px, surface.middle_m)
        anchor = Anchor(surface.front_m - slack_m, surface.middle_m + surface.width_m / 2 + slack_m)
        return place_cut(target, result, view, anchor)

    def replan(self, placed: Result, view: DepthView) -> Result | None:
        if self.settings.clearance_mm is None:
            return None
        clearances_px = {
            cut.details["truss"]: self.settings.clearance_mm * pixels_per_mm(cut, view)
            for cut in placed.targets
            if cut.kind == "cut" and cut.xyz
        }
        return self.plan(placed.instances, placed.size, clearances_px)

    def plan(
        self,
        instances: list[Instance],
        size_wh: tuple[int, int],
        clearances_px: Mapping[int, float] | None = None,
    ) -> Result:
        """`clearances_px` replaces the setting for some trusses."""
        approaches = super().plan(instances, size_wh)
        parts = PickingParts(instances, self.roles, self.card.score_threshold)
        add_cuts = self._add_marked_cuts if self.uses_marked_cuts else self._add_cuts_by_rule
        return add_cuts(approaches, parts, clearances_px or {})

    def _add_marked_cuts(
        self, result: Result, parts: PickingParts, clearances_px: Mapping[int, float]
    ) -> Result:
        """Cut each peduncle where the network marks it, if the truss that it leads to is to be picked."""
        instances, trusses = result.instances, parts.with_roles(TRUSS_ROLES)
        pick_chances = np.array([self._pick_chance(instances[index]) for index in trusses])
        obstacles = parts.obstacles + [instances[index].region for index in parts.fruit]
        points = [
            (stem, point) for stem in parts.with_roles((PEDUNCLE,)) for point in instances[stem].cut_points
        ]
        scale = image_scale(self.card.view_size(result.size))
        served: set[int] = set()
        for stem, point in sorted(points, key=lambda marked: -marked[1].score):
            try:
                chances = truss_chances(point, [instances[index] for index in trusses])
                truss = trusses[chances.argmax()]
                if not self.is_to_pick(instances[truss].label, instances[truss].details.get("red_share", 0)):
                    continue
                room_px = clearances_px.get(truss, 0.0)
                cut = cut_at_point(
                    instances[stem].region, point, obstacles, result.size, scale, room_px=room_px
                )
                if truss in served:
                    raise NoCut(SECOND_CUT)
            except NoCut as reason:
                result.skipped.append(Skipped("cut", stem, str(reason), point.xy))
                continue
            served.add(truss)
            if not self.is_sure(instances[truss]):  # the others have theirs already
                result.targets.append(_approach(truss, instances[truss]))
            score = point.score * float(chances @ pick_chances) ** 2
            result.targets.append(
                Target("cut", stem, cut.xy, cut.direction, details={"truss": truss}, score=score)
            )
        for approach in result.targets:
            if approach.kind == "approach" and approach.instance not in served:
                result.skipped.append(Skipped("cut", approach.instance, NO_PEDUNCLE))
        return result

    def _pick_chance(self, truss: Instance) -> float:
        """Return the chance that a truss is one to pick: a box that is called ripe may be nearly unripe."""
        if not self.is_to_pick(truss.label, truss.details.get("red_share", 0)):
            return 0.0
        if all(role == PICK for role in self.roles.values() if role in TRUSS_ROLES) or not truss.soft_mask:
            return 1.0
        return truss.soft_mask.at(np.reshape(truss.box, (2, 2)).mean(axis=0))

    def _add_cuts_by_rule(
        self, result: Result, parts: PickingParts, clearances_px: Mapping[int, float]
    ) -> Result:
        """Cut the stem that ends at the top of each truss to pick."""
        instances = result.instances
        for truss in [target.instance for target in result.targets]:
            usual_px = self.settings.clearance * truss_width(instances[truss].box)
            clearance_px = None if self.settings.method == "hough" else clearances_px.get(truss, usual_px)
            try:
                stem, cut = parts.cut_above(truss, result.size, clearance_px)
            except NoCut as reason:
                result.skipped.append(Skipped("cut", truss, str(reason)))
                continue
            score = instances[stem].score_at(cut.xy) * instances[truss].score
            result.targets.append(
                Target("cut", stem, cut.xy, cut.direction, details={"truss": truss}, score=score)
            )
        return result


def _approach(index: int, truss: Instance) -> Target:
    x1, y1, x2, y2 = truss.box
    return Target("approach", index, ((x1 + x2 - 1) / 2, (y1 + y2 - 1) / 2))
