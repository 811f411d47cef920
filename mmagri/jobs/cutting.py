"""What the jobs that cut a stalk share: their settings, and the steps from a plan in pixels to metres."""

from typing import Annotated

from mmagri.data.capture import Capture
from mmagri.geometry.depth_view import DepthView
from mmagri.jobs.base import Job
from mmagri.jobs.placing import without_unplaced_cuts
from mmagri.results import Result
from mmagri.settings import Settings, between


class CutSettings(Settings):
    clearance_mm: Annotated[float, between(0.5, 500)] | None = None


class DeleafingSettings(CutSettings):
    """For a job that cuts laterals off main stems."""


class CuttingJob(Job):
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

    def locate(self, result: Result, capture: Capture) -> Result:
        located = super().locate(result, capture)
        return located if self.settings.clearance_mm is None else without_unplaced_cuts(located)
