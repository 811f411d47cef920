"""Impurity: its share of the image, each piece's size, and with a calibration its share of the mass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator, PositiveFloat, PositiveInt

from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry.depth_view import DepthView
from mmagri.geometry.pieces import central_pixel, length_and_width
from mmagri.geometry.surface import find_surface
from mmagri.jobs.base import Job, Run
from mmagri.jobs.calibration import Calibration
from mmagri.jobs.placing import as_xyz
from mmagri.jobs.rate_log import RateLog
from mmagri.jobs.registry import register_job
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Target
from mmagri.results.captions import draw_caption
from mmagri.settings import Settings

OUT_OF_RANGE = "outside the calibrated range"


class ImpuritySettings(Settings):
    smoothing_s: PositiveFloat = 2.0
    smoothing_frames: PositiveInt = 10
    """For photos, which have no timestamps."""
    mm_per_px: PositiveFloat | None = None
    calibration: Annotated[Calibration, PlainValidator(Calibration.from_json)] | None = None


@register_job("impurity")
class Impurity(Job):
    settings_class = ImpuritySettings
    settings: ImpuritySettings
    config = "impurity/fieldnet_mnv4-s_impurity.py"
    scenes = "impurity"
    needs_masks = True
    tracks_targets = False  # pieces tumble past, and it is the rate that is smoothed
    names_by_role = {
        "impurity": ("impurity", "impurities", "straw", "chaff", "husk", "stalk", "stem", "杂质", "秸秆"),
        "grain": ("grain", "kernel", "rice", "wheat", "cotton", "籽粒", "稻谷"),
    }

    @classmethod
    def complete_roles(cls, roles: dict[str, str | None]) -> dict[str, str | None]:
        if [role for role in roles.values() if role != "grain"] == [None]:
            return {name: role or "impurity" for name, role in roles.items()}
        if "impurity" not in roles.values():
            raise InputError(
                f"Say which of the classes {', '.join(roles)} count as impurity, with --role NAME=impurity."
            )
        return roles

    @classmethod
    def unused_classes(cls, classes: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        """So the pixel metrics, which take all classes as one, are those of the impurity."""
        return [name for name in classes if roles.get(name) != "impurity"]

    def check_threshold(self, score_threshold: float) -> None:
        if self.settings.calibration:
            self.settings.calibration.check_model(self.card.weights_id, score_threshold)

    def plan(self, instances: list[Instance], size_wh: tuple[int, int]) -> Result:
        settings, names = self.settings, self.classes_with_role("impurity")
        pieces = {i: x.mask for i, x in enumerate(instances) if x.label in names and x.mask and x.mask.area}
        rate = Mask.union(list(pieces.values())).area / math.prod(size_wh)
        summary: dict[str, Any] = {"area_rate": rate, "pieces": len(pieces)}
        if settings.calibration:
            summary["mass_rate"] = settings.calibration.mass_rate(rate)
            summary["mass_note"] = OUT_OF_RANGE if summary["mass_rate"] is None else None
        targets = [
            Target("impurity", index, central_pixel(mask), details=_sizes(mask, settings.mm_per_px))
            for index, mask in pieces.items()
        ]
        return Result(size_wh, instances, targets, summary=summary)

    def place(self, target: Target, result: Result, view: DepthView) -> Target:
        """A piece lies on the grain, so the depth around it is as good as its own."""
        surface = find_surface(view, result.instances[target.instance], stands_out=False)
        return replace(target, xyz=as_xyz(view.point(target.xy, surface.middle_m)))

    def apply_rules(self, result: Result, capture: Capture, view: DepthView | None) -> Result:
        """A blank or frozen frame has no rates, since 0 would read as clean grain."""
        if result.no_measurement:
            return replace(result, targets=[], summary=dict.fromkeys(result.summary))
        return result

    @staticmethod
    def draw(picture: np.ndarray, result: Result) -> None:
        if result.no_measurement:
            draw_caption(picture, f"no measurement: {result.no_measurement}", (0, len(picture)))
            return
        text = f"impurity {result.summary['area_rate']:.2%} of the area"
        if "mass_rate" in result.summary:
            mass = result.summary["mass_rate"]
            text += f", {OUT_OF_RANGE}" if mass is None else f", {mass:.2%} of the mass"
        draw_caption(picture, text, (0, len(picture)))

    def start_run(self, card: ModelCard) -> Run:
        settings = ImpuritySettings.parse(card.job_settings)
        return RateLog(settings.smoothing_s, settings.smoothing_frames, settings.calibration)


def _sizes(mask: Mask, mm_per_px: float | None) -> dict[str, float]:
    length, width = length_and_width(mask)
    sizes = {"area_px": mask.area, "length_px": round(length, 1), "width_px": round(width, 1)}
    if mm_per_px:
        sizes |= {"length_mm": round(length * mm_per_px, 2), "width_mm": round(width * mm_per_px, 2)}
    return sizes
