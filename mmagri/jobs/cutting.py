"""What the jobs that cut a stalk share: the scene check, the tool, and the threshold for cuts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import model_validator
from typing_extensions import Self

from mmagri.data.capture import Capture
from mmagri.geometry.depth_view import DepthView
from mmagri.geometry.tool import Tool
from mmagri.jobs.base import Job
from mmagri.jobs.main_stems import MainStem, by_plant, find_main_stems, rank_cuts
from mmagri.jobs.placing import refuse
from mmagri.jobs.tool_poses import add_tool_poses, find_obstacles
from mmagri.jobs.workspace import Reach, WorkspaceSettings, in_visiting_order
from mmagri.results import Instance, Result, Target
from mmagri.settings import Settings, Share, between

UNFAMILIAR = "the scene is unlike the training photos"
NO_MARKED_CUTS = (
    "this model marks no cut points, so its thresholds no longer hold. Train it again with "
    "`mmagri train JOB --data DATA --from CHECKPOINT`"
)

TOO_THIN = "min_diameter_mm: the stalk is thinner"
TOO_THICK = "max_diameter_mm: the stalk is thicker"

_CUT_RULES_IN_METRES = ("tool_size_mm", "clearance_mm", "min_diameter_mm", "max_diameter_mm")
RULES_IN_METRES = (*_CUT_RULES_IN_METRES, "workspace_box_m", "min_depth_m", "max_depth_m")
"""With any of these settings, a frame without depth has no cuts."""

Millimetres = Annotated[float, between(0.5, 500)]


class RobotSettings(WorkspaceSettings):
    """The tool and the workspace. They belong to the model, and hold for whichever job it does."""

    max_depth_m: Reach | None = 1.0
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


class CutSettings(RobotSettings):
    method: str = "skeleton"
    """How cuts are proposed. `plant` takes the points that a plant model marks."""
    refuse_unfamiliar: bool = True
    """Whether a frame that is unlike the training photos gets no targets."""
    novelty_margin: Annotated[float, between(1, 10)] = 1.35
    """How far above the validation photos training sets the limit for that."""
    min_precision: Share = 0.0
    max_harm: Share = 0.01
    """Training chooses the threshold for cuts so that the expected precision and harm keep these two."""


class CuttingJob(Job):
    """A job whose plan does not depend on the user's threshold, so that a higher one only removes cuts.

    Its `plan` gets the instances under the card's threshold too, which still count as obstacles.
    """

    settings_class: type[Settings] = CutSettings
    settings: CutSettings
    sees_faint_instances = gives_cuts = True

    @property
    def uses_marked_cuts(self) -> bool:
        return self.settings.method == "plant"

    def is_sure(self, instance: Instance) -> bool:
        """Return whether the instance reaches the card's threshold, so that a cut may be planned from it."""
        return instance.score >= self.card.score_threshold

    def reason_against_frame(self, instances: Sequence[Instance]) -> str | None:
        if (self.uses_marked_cuts or self.card.is_plant_model) and not self.card.marks_cuts:
            return NO_MARKED_CUTS
        limit = self.card.novelty_limit
        if limit and self.settings.refuse_unfamiliar and any(x.novelty > limit for x in instances):
            return UNFAMILIAR
        return None

    def keep_limits(self, result: Result, capture: Capture, view: DepthView | None) -> Result:
        """Keep to the workspace and the stalks' sizes, and give each cut a pose in which the tool fits."""
        if not result.targets:
            return result
        stems = self.main_stems(result, capture)
        result = super().keep_limits(rank_cuts(result, stems), capture, view)
        result = refuse(result, self._reason_by_size)
        if view is not None and any(target.xyz for target in result.targets):
            tool = self.settings.tool()
            obstacles = find_obstacles(result, self.roles, stems, view, tool or Tool())
            result = add_tool_poses(result, view, obstacles, tool)
        return result

    def apply_rules(self, result: Result, capture: Capture, view: DepthView | None) -> Result:
        return replace(result, targets=in_visiting_order(by_plant(result.targets)))

    def main_stems(self, result: Result, capture: Capture) -> list[MainStem]:
        return find_main_stems(result, self.card, None, capture.camera)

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
