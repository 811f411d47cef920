"""Spraying: each crown's form and spray window, and where along the row each nozzle opens."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry.depth_view import DepthView
from mmagri.geometry.pieces import centroid
from mmagri.geometry.spraying import Boom, SprayPlan, plan_spray
from mmagri.jobs.base import Job
from mmagri.jobs.registry import register_job
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Skipped, Target
from mmagri.results.captions import WHITE, draw_caption, pen_width
from mmagri.results.drawing import tinted

NO_NOZZLE = "no nozzle opens for it"
_SPRAY_BGR = (255, 150, 30)
_CROWN_NAMES = ("crown", "canopy", "tree", "leaves", "leaf", "foliage", "树冠")
_FORM_NAMES = ("dwarf_dense", "small_crown_layered", "open_heart", "round_head", "y_shape")
_CHINESE_FORM_NAMES = ("矮化密植", "小冠疏层形", "开心形", "自然圆头形", "y形")


@register_job("spraying")
class Spraying(Job):
    settings_class = Boom
    settings: Boom
    config = "spraying/fieldnet_mnv4-s_spraying.py"
    scenes = "spraying"
    tracks_targets = False  # a window is the part of a crown in view, and nozzles open by each frame's plan
    names_by_role = {"crown": (*_CROWN_NAMES, *_FORM_NAMES, *_CHINESE_FORM_NAMES)}

    def __init__(self, card: ModelCard) -> None:
        super().__init__(card)
        self.forms = self.classes_with_role("crown")
        if unknown := [form for form in self.settings.forms if form not in self.forms]:
            raise InputError(
                f"The setting `forms` names {', '.join(unknown)}. This model's forms are "
                f"{', '.join(map(repr, self.forms))}."
            )

    @classmethod
    def complete_roles(cls, roles: dict[str, str | None]) -> dict[str, str | None]:
        if list(roles.values()) == [None]:
            return dict.fromkeys(roles, "crown")
        if "crown" not in roles.values():
            raise InputError(
                f"Spraying cannot tell what to spray from the classes {', '.join(roles)}. Say so with "
                "--role NAME=crown, once for each class that is a crown or a form of tree."
            )
        return roles

    @classmethod
    def unused_classes(cls, classes: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        return [name for name in classes if name not in roles]

    def plan(self, instances: list[Instance], size_wh: tuple[int, int]) -> Result:
        boom, forms = self.settings, self.forms
        crowns = {i: (x.label, x.region) for i, x in enumerate(instances) if x.label in forms}
        plan = plan_spray(list(crowns.values()), size_wh, boom)
        canopy = Mask.union([mask for _, mask in crowns.values()])
        summary = {
            "canopy_covered": plan.wetted(canopy) / canopy.area if canopy.area else None,
            "spray_saved": plan.saved,
            "no_times": f"the boom is not stated: give {', '.join(boom.unstated)}" if boom.unstated else None,
            "nozzles": [_nozzle(plan, nozzle, size_wh, boom) for nozzle in range(boom.nozzles)],
        }
        result = Result(size_wh, instances, summary=summary)
        for index, (form, mask) in crowns.items():
            if nozzles := plan.nozzles_reaching(mask):
                x1, y1, x2, y2 = mask.box_xyxy
                size_m = [side * boom.view_height_m / size_wh[1] for side in (x2 - x1, y2 - y1)]
                details = {
                    "form": form,
                    "window_xyxy": [x1, y1, x2, y2],
                    "size_m": None if "view_height_m" in boom.unstated else size_m,
                    "nozzles": nozzles,
                }
                result.targets.append(Target("spray", index, centroid(mask), details=details))
            else:
                result.skipped.append(Skipped("spray", index, NO_NOZZLE))
        return result

    def apply_rules(self, result: Result, capture: Capture, view: DepthView | None) -> Result:
        """A blank or frozen frame has no plan: the machine has moved on from what it shows."""
        if not result.no_measurement:
            return result
        nozzles = [nozzle | {"openings": []} for nozzle in result.summary["nozzles"]]
        summary = dict.fromkeys(result.summary) | {"no_times": result.no_measurement, "nozzles": nozzles}
        return replace(result, targets=[], skipped=[], summary=summary)

    @staticmethod
    def draw(picture: np.ndarray, result: Result) -> None:
        if result.no_measurement:
            draw_caption(picture, f"no plan: {result.no_measurement}", (0, len(picture)))
            return
        _draw_nozzles(picture, result.summary["nozzles"])
        draw_caption(picture, f"spray saved {result.summary['spray_saved']:.0%}", (0, len(picture)))


def _nozzle(plan: SprayPlan, nozzle: int, size_wh: tuple[int, int], boom: Boom) -> dict[str, Any]:
    """Its openings come in the order in which the machine meets them."""
    openings = []
    for start, end, flow in plan.openings(nozzle)[:: 1 if boom.travel == "right" else -1]:
        opening = {"columns": [start, end], "flow": flow, "open_s": None, "close_s": None}
        if not boom.unstated:
            times_s = sorted(round(boom.command_time(x, size_wh), 4) for x in (start, end))
            opening["open_s"], opening["close_s"] = times_s
        openings.append(opening)
    return {"rows": list(plan.band_rows[nozzle]), "openings": openings}


def _draw_nozzles(picture: np.ndarray, nozzles: Sequence[Mapping[str, Any]]) -> None:
    """Draw a spray plan's `summary["nozzles"]`: each band's edges, and a blue box where it is open."""
    pen_px = pen_width(picture)
    for number, nozzle in enumerate(nozzles):
        top, bottom = nozzle["rows"]
        for row in (top, bottom):
            picture[row : row + round(pen_px), :: round(4 * pen_px)] = WHITE
        for opening in nozzle["openings"]:
            left, right = opening["columns"]
            if (region := picture[top:bottom, left:right]).size:
                region[:] = tinted(region, _SPRAY_BGR, 0.3)
            cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), _SPRAY_BGR, round(2 * pen_px))
        draw_caption(picture, str(number), (0, (top + bottom) / 2))
