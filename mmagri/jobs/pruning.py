"""Pruning: one cut point and direction for each lateral."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np

from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry import plan_cuts
from mmagri.geometry.axis import stem_anchor
from mmagri.geometry.depth_view import DepthView
from mmagri.geometry.marked_cuts import cut_at_point, share_of_context
from mmagri.geometry.pruning.branch import image_scale
from mmagri.geometry.pruning.skeleton import HIDDEN_WIDTHS
from mmagri.geometry.reasons import NOT_MARKED, ON_OBSTACLE, NoCut
from mmagri.jobs.cutting import CuttingJob
from mmagri.jobs.deleafing import DeleafingRules, DeleafingSettings
from mmagri.jobs.main_stems import MainStem, find_main_stems
from mmagri.jobs.placing import pixels_per_mm, place_cut, refuse
from mmagri.jobs.registry import register_job
from mmagri.masks import Mask
from mmagri.results import SCORE_FLOOR, Instance, Result, Skipped, Target
from mmagri.roles import (
    BRANCH,
    KEEP_OUT,
    LATERAL,
    MAIN_STEM,
    NAMES_BY_ROLE,
    PEDUNCLE,
    TRUSS_ROLES,
    geometry_role,
)
from mmagri.settings import between

Parts = dict[int, tuple[str | None, Mask]]
"""By the index of its instance: a part's role in `plan_cuts`, and its mask."""


class PruningSettings(DeleafingSettings):
    method: Literal["skeleton", "plant", "paper"] = "skeleton"
    clearance_px: Annotated[float, between(1, 1000)] | None = None
    hidden_widths: Annotated[float, between(0, 20)] = HIDDEN_WIDTHS

    @property
    def rule(self) -> str:
        """The rule on masks: it merges the pieces of a branch, and places the cuts that are not marked."""
        return "paper" if self.method == "paper" else "skeleton"


@register_job("pruning")
class Pruning(CuttingJob):
    settings_class = PruningSettings
    settings: PruningSettings
    config = "pruning/fieldnet_mnv4-s_pruning.py"
    plant_config = "pruning/fieldnet-plant_dinov2-s_pruning.py"
    plant_roles = (MAIN_STEM, PEDUNCLE)
    needs_masks = True
    names_by_role = NAMES_BY_ROLE | {MAIN_STEM: (*NAMES_BY_ROLE[MAIN_STEM], "stem")}

    def __init__(self, card: ModelCard) -> None:
        super().__init__(card)
        settings = self.settings
        if self.uses_marked_cuts and card.marks_cuts and not self.classes_with_role(LATERAL):
            raise InputError(
                "The plant method cuts only a class with the role `lateral`. Label main stems and laterals "
                "apart, or train with --cfg-options job.method=skeleton."
            )
        if settings.tool_size_mm and not (settings.clearance_mm or settings.clearance_px):
            # The usual stub is shorter than most tools need. This one suits a lateral at 45 degrees.
            thickness_mm, width_mm, _ = settings.tool_size_mm
            self.settings = settings.model_copy(update={"clearance_mm": (thickness_mm + width_mm) / 2})
        self.rules = DeleafingRules(self.settings, card)

    @classmethod
    def complete_roles(cls, roles: dict[str, str | None]) -> dict[str, str | None]:
        if list(roles.values()) == [None]:
            return dict.fromkeys(roles, BRANCH)
        played = set(roles.values())
        if BRANCH not in played and not {MAIN_STEM, LATERAL} <= played:
            raise InputError(
                f"Pruning cannot tell main stems and laterals from the classes {', '.join(roles)}. Say "
                "which is which, with --role NAME=main_stem --role NAME=lateral, or with --role NAME=branch "
                "for one class that holds both."
            )
        return {name: role or KEEP_OUT for name, role in roles.items()}

    def plan(
        self,
        instances: list[Instance],
        size_wh: tuple[int, int],
        own_clearances_px: Mapping[int, float] | None = None,
    ) -> Result:
        """`own_clearances_px` replaces the setting `clearance_px` for some instances."""
        propose = self._marked_cuts if self.uses_marked_cuts else self._cuts_by_rule
        return propose(instances, size_wh, own_clearances_px or {})

    def _marked_cuts(
        self, instances: list[Instance], size_wh: tuple[int, int], own_clearances_px: Mapping[int, float]
    ) -> Result:
        """Cut each lateral where the network marks it."""
        result = Result(size_wh, instances)
        obstacles = [mask for role, mask in self._parts(instances).values() if role != LATERAL]
        scale = image_scale(self.card.view_size(size_wh))
        for index, lateral in enumerate(instances):
            if self.roles.get(lateral.label) != LATERAL:  # a `branch` holds the main stem too
                continue
            if self.is_sure(lateral) and not lateral.cut_points:
                # Listed, so that it keeps its rank on its stem.
                result.skipped.append(Skipped("cut", index, NOT_MARKED))
            stub_px = own_clearances_px.get(index, self.settings.clearance_px)
            for point in lateral.cut_points:
                try:
                    cut = cut_at_point(lateral.region, point, obstacles, size_wh, scale, stub_px)
                except NoCut as reason:
                    result.skipped.append(Skipped("cut", index, str(reason), point.xy))
                    continue
                target = Target("cut", index, cut.xy, cut.direction, junction=point.junction_xy)
                context = share_of_context([cut.xy, point.junction_xy], size_wh, scale)
                result.targets.append(replace(target, score=point.score * context))
        return result

    def _cuts_by_rule(
        self, instances: list[Instance], size_wh: tuple[int, int], own_clearances_px: Mapping[int, float]
    ) -> Result:
        """Find each lateral's junction from the masks alone."""
        settings, parts = self.settings, self._parts(instances)
        rule = settings.model_dump(include={"method", "clearance_px", "hidden_widths"})
        cuts, skipped = cut_parts(parts, self.card.view_size(size_wh), own_clearances_px, **rule)
        scored = [replace(cut, score=self._raw_score(cut, instances)) for cut in cuts]
        result = Result(size_wh, instances, scored, skipped)
        if settings.method == "paper":  # which does not look at what lies under its point
            obstacles = [mask for role, mask in parts.values() if role in (MAIN_STEM, KEEP_OUT)]
            return refuse(
                result, lambda cut: ON_OBSTACLE if any(x.contains(cut.xy) for x in obstacles) else None
            )
        return result

    def _parts(self, instances: Sequence[Instance]) -> Parts:
        """Return the stalks that reach the threshold, and all obstacles. A truss's box is not one."""
        parts = stalks_of(instances, self.roles, self.card.score_threshold)
        to_cut = [mask for role, mask in parts.values() if role != MAIN_STEM]
        for index, instance in enumerate(instances):
            role = self.roles.get(instance.label)
            if index in parts or role in (None, LATERAL) or instance.score < SCORE_FLOOR:
                continue
            if role in TRUSS_ROLES and instance.mask is None:  # its box holds as much leaf and stalk as fruit
                continue
            mask = instance.region
            # A detector gives one stalk under each class. The fainter guess is then no object of its own.
            if role in (MAIN_STEM, BRANCH) and any(mask.overlap(x) > mask.area / 2 for x in to_cut):
                continue
            parts[index] = KEEP_OUT, mask
        return parts

    def _raw_score(self, cut: Target, instances: Sequence[Instance]) -> float:
        """How sure the model is of the lateral round the cut and, if it says, of the stem at the junction."""
        lateral = instances[cut.instance]
        stems = [x.soft_mask for x in instances if x.soft_mask and self.roles.get(x.label) == MAIN_STEM]
        if not (stems and cut.junction and cut.direction):
            return lateral.score
        stub = np.subtract(cut.xy, cut.junction)
        step = np.multiply(cut.direction, np.hypot(*stub) / 3)
        of_lateral = np.mean([lateral.score_at(cut.xy + side * step) for side in (-1, 0, 1)])
        of_stem = max(stem.at(cut.junction - share * stub) for stem in stems for share in (0.2, 0.4, 0.6))
        # Doubt about the lateral weighs most: it is where the blade closes.
        return float(of_lateral**3 * of_stem)

    def place(self, target: Target, result: Result, view: DepthView) -> Target:
        """A lateral's depth must suit that of its main stem, which a sensor misses far less often."""
        junction = target.junction or target.xy
        stems = [
            x.mask
            for index, x in enumerate(result.instances)
            if x.mask and index != target.instance and self.roles.get(x.label) in (MAIN_STEM, BRANCH)
        ]
        cut = place_cut(target, result, view, stem_anchor(view, stems, junction, target.xy))
        stub_mm = math.dist(cut.xy, junction) / pixels_per_mm(cut, view)
        return replace(cut, details=cut.details | {"clearance_mm": stub_mm})

    def replan(self, placed: Result, view: DepthView) -> Result | None:
        if self.settings.clearance_mm is None:
            return None
        own_px: dict[int, float] = {}
        for cut in (cut for cut in placed.targets if cut.xyz):
            clearance_px = self.settings.clearance_mm * pixels_per_mm(cut, view)
            own_px[cut.instance] = max(clearance_px, own_px.get(cut.instance, 0))
        return self.plan(placed.instances, placed.size, own_px)

    def main_stems(self, result: Result, capture: Capture) -> list[MainStem]:
        return find_main_stems(result, self.card, self.settings.up, capture.camera)

    def apply_rules(self, result: Result, capture: Capture, view: DepthView | None) -> Result:
        wanted = self.rules.choose_cuts(result, lambda: self.main_stems(result, capture))
        return super().apply_rules(wanted, capture, view)


def stalks_of(instances: Sequence[Instance], roles: Mapping[str, str], threshold: float = 0.0) -> Parts:
    """Return the main stems, laterals and branches that reach the threshold."""
    parts: Parts = {}
    for index, instance in enumerate(instances):
        role = roles.get(instance.label)
        if instance.mask and instance.score >= threshold and role in (MAIN_STEM, LATERAL, BRANCH):
            parts[index] = geometry_role(role), instance.mask
    return parts


def cut_parts(
    parts: Parts,
    size_wh: tuple[int, int],
    own_clearances_px: Mapping[int, float] | None = None,
    **settings: Any,
) -> tuple[list[Target], list[Skipped]]:
    """Run `plan_cuts` on the parts. Its results and `own_clearances_px` go by the parts' own indices."""
    indices = sorted(parts)
    roles, masks = [parts[index][0] for index in indices], [parts[index][1] for index in indices]
    own_px = {indices.index(index): px for index, px in (own_clearances_px or {}).items()}
    targets, skipped = plan_cuts(masks, roles, size_wh, own_clearances_px=own_px, **settings)
    return (
        [replace(target, instance=indices[target.instance]) for target in targets],
        [replace(refusal, instance=indices[refusal.instance]) for refusal in skipped],
    )
