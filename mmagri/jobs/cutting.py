"""What the jobs that cut a stalk share: the tool, its pose, and the rules for where it may cut."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import PositiveFloat, model_validator
from typing_extensions import Self

from mmagri.data.capture import Capture
from mmagri.geometry.depth_view import DepthView
from mmagri.geometry.tool import Tool
from mmagri.jobs.main_stems import MainStem, by_plant, find_main_stems, rank_cuts
from mmagri.jobs.placing import refuse
from mmagri.jobs.scored_cuts import ScoredCutJob, ScoreSettings
from mmagri.jobs.tool_poses import add_tool_poses, find_obstacles
from mmagri.jobs.workspace import WorkspaceSettings, in_visiting_order, keep_in_workspace
from mmagri.results import Result, Target
from mmagri.settings import Settings, between

TOO_THIN = "min_diameter_mm: the stalk is thinner"
TOO_THICK = "max_diameter_mm: the stalk is thicker"

_CUT_RULES_IN_METRES = ("tool_size_mm", "clearance_mm", "min_diameter_mm", "max_diameter_mm")
RULES_IN_METRES = (*_CUT_RULES_IN_METRES, "workspace_box_m")
"""With any of these settings, a frame without depth has no cuts."""

Millimetres = Annotated[float, between(0.5, 500)]


class CutSettings(WorkspaceSettings, ScoreSettings):
    max_depth_m: PositiveFloat | None = 1.0
    """Stalks are cut from 0.3 to 0.6 m, and a greenhouse's next row is 1.4 m away or more."""
    clearance_mm: Millimetres | None = None
    min_diameter_mm: Millimetres | None = None
    max_diameter_mm: Millimetres | None = None
    tool_size_mm: tuple[Millimetres, Millimetres, Millimetres] | None = None
    """Along the stalk, across it, and from the cut back along the way in."""
    tool_tip_mm: Annotated[float, between(0, 500)] = 10.0
    """How far the tool reaches beyond the cut."""

    @model_validator(mode="after")
    def _check_diameters(self) -> Self:
        if self.min_diameter_mm and self.max_diameter_mm and self.min_diameter_mm >= self.max_diameter_mm:
            raise ValueError("min_diameter_mm must be less than max_diameter_mm")
        return self

    def tool(self) -> Tool | None:
        if self.tool_size_mm is None:
            return None
        return Tool(*(size_mm / 1000 for size_mm in (*self.tool_size_mm, self.tool_tip_mm)))


class CuttingJob(ScoredCutJob):
    settings_class: type[Settings] = CutSettings
    settings: CutSettings

    def replan(self, placed: Result, view: DepthView) -> Result:
        """Plan again to keep `clearance_mm`, now that the depths of the cuts are known."""
        return placed

    def place_targets(self, result: Result, view: DepthView) -> Result:
        placed = super().place_targets(result, view)
        if self.settings.clearance_mm is None:
            return placed
        return super().place_targets(self.replan(placed, view), view)

    def apply_rules(self, result: Result, capture: Capture, view: DepthView | None) -> Result:
        if not result.targets:
            return result
        stems = self.main_stems(result, capture)
        result = rank_cuts(result, stems)
        result = keep_in_workspace(result, view, self.settings, self.fixed_point)
        result = refuse(result, self._reason_by_size)
        if view is not None and any(target.xyz for target in result.targets):
            obstacles = find_obstacles(result, self.roles, stems, view)
            result = add_tool_poses(result, view, obstacles, self.settings.tool())
        result = self.choose_cuts(result, stems)
        return replace(result, targets=in_visiting_order(by_plant(result.targets)))

    def main_stems(self, result: Result, capture: Capture) -> list[MainStem]:
        return find_main_stems(result, self.roles, None, capture.camera, self.card.score_threshold)

    def choose_cuts(self, result: Result, stems: Sequence[MainStem]) -> Result:
        """Of the cuts that the tool can make, keep those that the grower wants."""
        return result

    def _reason_by_size(self, target: Target) -> str | None:
        settings = self.settings
        stated = [rule for rule in _CUT_RULES_IN_METRES if getattr(settings, rule) is not None]
        if target.kind != "cut" or not stated:
            return None
        if target.xyz is None:
            return f"{stated[0]} cannot be kept: {target.no_xyz}"
        diameter_mm = 1000 * target.details["diameter_m"]
        if settings.min_diameter_mm and diameter_mm < settings.min_diameter_mm:
            return TOO_THIN
        if settings.max_diameter_mm and diameter_mm > settings.max_diameter_mm:
            return TOO_THICK
        return None
