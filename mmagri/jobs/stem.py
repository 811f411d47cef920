"""Picking's stem model by itself: one cut in a close-up."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import model_validator
from typing_extensions import Self

from mmagri.card import fitted_size
from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.geometry.depth_view import DepthView
from mmagri.geometry.outline import Outline
from mmagri.geometry.picking.cut_points import close_up_cut, hough_cut
from mmagri.geometry.reasons import Cut, NoCut
from mmagri.jobs.picking import PickingPart, PickingSettings
from mmagri.jobs.placing import place_cut
from mmagri.jobs.registry import register_job
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Skipped, Target
from mmagri.roles import PEDUNCLE

NOT_IN_FRONT = "another stem is nearer to the middle of the view"
_MEASURED_STEMS = 200
_SPECK_SHARE = 0.1


class StemSettings(PickingSettings):
    @model_validator(mode="after")
    def _check_no_clearance(self) -> Self:
        if self.clearance_mm is not None:
            raise ValueError("clearance_mm is kept from a truss, so set it for the truss model")
        return self


@register_job("stem")
class Stem(PickingPart):
    settings_class = StemSettings
    config = "picking/fieldnet-class_mnv4-s_stem.py"
    needs_masks = True

    @classmethod
    def complete_roles(cls, roles: dict[str, str | None]) -> dict[str, str | None]:
        if list(roles.values()) == [None]:
            return dict.fromkeys(roles, PEDUNCLE)
        if PEDUNCLE not in roles.values():
            raise InputError(
                f"Say which of the classes {', '.join(roles)} is the stem, with --role NAME=peduncle."
            )
        return roles

    @classmethod
    def unused_classes(cls, classes: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        return [name for name in classes if roles.get(name) != PEDUNCLE]

    def measure_settings(self, samples: Sequence[Sample]) -> dict[str, Any]:
        sides = self.card.preparation.long_side, self.card.preparation.short_side
        stems = [
            (sample, label)
            for sample in samples
            for label in sample.labels_named(self.classes_with_role(PEDUNCLE))
        ]
        widths = [
            Outline(mask).width * fitted_size(sample.size_wh, *sides)[0] / sample.size_wh[0]
            for sample, label in stems[:: len(stems) // _MEASURED_STEMS + 1]
            if (mask := label.mask()) and mask.area
        ]
        return {"stem_width_px": round(float(np.median(widths)), 2)} if widths else {}

    def plan(self, instances: list[Instance], size_wh: tuple[int, int]) -> Result:
        """The robot stands before one truss, so only the stem nearest to the middle of the view is cut."""
        result = Result(size_wh, instances)
        masks = {
            index: mask
            for index, instance in enumerate(instances)
            if (mask := instance.mask) and self.is_sure(instance)
        }
        speck_area, has_chosen = _SPECK_SHARE * max((mask.area for mask in masks.values()), default=0), False
        for index in sorted(masks, key=lambda index: _distance_from_middle(masks[index], size_wh)):
            try:
                if has_chosen:
                    raise NoCut(NOT_IN_FRONT)
                cut = self._cut(masks[index], size_wh)
                score = instances[index].score_at(cut.xy)
                result.targets.append(Target("cut", index, cut.xy, cut.direction, score=score))
            except NoCut as reason:
                result.skipped.append(Skipped("cut", index, str(reason)))
            # A stem that cannot be cut does not pass its turn to another truss's.
            has_chosen |= bool(result.targets) or masks[index].area >= speck_area
        return result

    def _cut(self, stem: Mask, size_wh: tuple[int, int]) -> Cut:
        if self.settings.method != "hough":
            return close_up_cut(stem)
        x1, _, x2, y2 = stem.box_xyxy
        return hough_cut(stem, (x1, y2, x2, size_wh[1] + y2))

    def place(self, target: Target, result: Result, view: DepthView) -> Target:
        return place_cut(target, result, view)


def _distance_from_middle(mask: Mask, size_wh: tuple[int, int]) -> float:
    x1, y1, x2, y2 = mask.box_xyxy
    return math.dist(((x1 + x2) / 2, (y1 + y2) / 2), (size_wh[0] / 2, size_wh[1] / 2))
