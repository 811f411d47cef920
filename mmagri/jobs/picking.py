"""Picking: an approach point for each ripe truss, and a cut on its stem.

`Truss` and `stem.Stem` are the job's two models, each of which also runs alone. `Picking` plans from the
instances of both, whether the two found them or one network did.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.data.samples import Label, Sample
from mmagri.errors import InputError
from mmagri.geometry.axis import Anchor
from mmagri.geometry.depth_view import PLANT_UNSEEN, DepthView, NoDepth
from mmagri.geometry.picking.cut_points import (
    CLEARANCE,
    METHODS,
    hough_cut,
    skeleton_cut,
    stem_region,
    truss_top,
    truss_width,
)
from mmagri.geometry.picking.ripeness import red_share
from mmagri.geometry.surface import find_surface
from mmagri.jobs.base import Job, Predictions, above_threshold, instance_figures
from mmagri.jobs.placing import Xyz, as_xyz, check_clearance_mm, pixels_per_mm, place_cut
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Skipped, Target
from mmagri.scoring.counts import overall_and_by_condition
from mmagri.scoring.cut_matches import (
    CUT_ROWS,
    CutVerdicts,
    Judge,
    choose_judged_threshold,
    summarise_verdicts,
)
from mmagri.scoring.picks import judge_picks, link_stems
from mmagri.scoring.tables import Table, figure_table

TRUSS_ROLES = ("pick", "truss", "leave")
NOT_RIPE = "not ripe"
_STEM_NAMES = ("stem", "peduncle", "stalk", "果梗")


@dataclass(frozen=True)
class Settings:
    method: str = "skeleton"
    clearance: float = CLEARANCE
    clearance_mm: float | None = None
    approach_m: float = 0.10
    min_red_share: float = 0.6
    stem_to_truss: float = 0.09
    """A stem's width as a share of its truss's."""
    stem_width_px: float = 8.0
    """How wide the stem model saw stems in training."""

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}")
        if not all(0 < size < math.inf for size in (self.clearance, self.stem_to_truss, self.stem_width_px)):
            raise ValueError("clearance, stem_to_truss and stem_width_px must be more than 0")
        check_clearance_mm(self.clearance_mm)
        if self.clearance_mm and self.method == "hough":
            raise ValueError("the hough method keeps no clearance, so leave out clearance_mm")
        if not 0 <= self.approach_m <= 1:
            raise ValueError("approach_m must be from 0 to 1 metre")
        if not 0 <= self.min_red_share <= 1:
            raise ValueError("min_red_share must be from 0 to 1")


class PickingPart(Job):
    scenes = "picking"
    names_by_role = {
        "pick": ("pick", "ripe_truss", "red_truss", "ripe", "red"),
        "truss": ("truss", "cluster", "bunch", "果串"),
        "leave": ("leave", "unripe_truss", "green_truss", "unripe", "green", "half_ripe"),
        "fruit": ("fruit", "tomato", "番茄"),
        "stem": _STEM_NAMES,
    }

    def read_settings(self, settings: Mapping[str, Any]) -> Settings:
        return Settings(**settings)


class Truss(PickingPart):
    config = "picking/fieldnet-box_mnv4-s_truss.py"

    def complete_roles(self, roles: dict[str, str | None]) -> dict[str, str | None]:
        if list(roles.values()) in ([None], ["fruit"]):
            return dict.fromkeys(roles, "truss")
        if not {"pick", "truss"} & set(roles.values()):
            raise InputError(
                f"Picking cannot tell what to pick from the classes {', '.join(roles)}. Say so with "
                "--role NAME=pick, or with --role NAME=truss for a class that is picked when it is red."
            )
        return roles

    def unused_classes(self, classes: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        return [name for name in classes if roles.get(name) == "stem"]

    def inspect(self, instances: list[Instance], capture: Capture, card: ModelCard) -> list[Instance]:
        roles = dict(card.roles)
        fruit = [
            x.box for x in instances if roles.get(x.label) == "fruit" and x.score >= card.score_threshold
        ]
        return [
            replace(x, details={"red_share": red_share(capture.bgr, x.box, fruit)})
            if roles.get(x.label) == "truss"
            else x
            for x in instances
        ]

    def plan(self, instances: list[Instance], size_wh: tuple[int, int], card: ModelCard) -> Result:
        result = Result(size_wh, instances)
        for index in _with_roles(instances, card, TRUSS_ROLES):
            x1, y1, x2, y2 = instances[index].box
            if is_to_pick(instances[index].label, instances[index].details.get("red_share", 0), card):
                result.targets.append(Target("approach", index, ((x1 + x2 - 1) / 2, (y1 + y2 - 1) / 2)))
            else:
                result.skipped.append(Skipped("approach", index, NOT_RIPE))
        return result

    def place(self, target: Target, result: Result, view: DepthView, card: ModelCard) -> Target:
        """On the line of sight, `approach_m` before the truss's nearest part."""
        front = view.point(target.xy, find_surface(view, result.instances[target.instance]).front_m)
        xyz = front * (1 - Settings(**card.job_settings).approach_m / np.linalg.norm(front))
        return replace(target, xyz=as_xyz(xyz), details=target.details | {"truss_xyz": as_xyz(front)})

    def fixed_point(self, target: Target) -> Xyz | None:
        return target.details.get("truss_xyz", target.xyz)


class Picking(Truss):
    config = "picking/fieldnet_mnv4-s_picking.py"
    needs_masks = True
    headlines = {
        "cut/success": "Trusses cut on their own stem",
        "cut/precision": "Point precision",
        "cut/on_keep_out": "Cuts that harm fruit",
    }

    def complete_roles(self, roles: dict[str, str | None]) -> dict[str, str | None]:
        if "stem" not in roles.values():
            raise InputError(
                f"None of the classes {', '.join(roles)} is a stem. Name it with --role NAME=stem; or, if "
                "trusses and stems are labelled apart, run `mmagri train truss` and `mmagri train stem`."
            )
        return super().complete_roles(roles)

    def unused_classes(self, classes: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        return []

    def plan(self, instances: list[Instance], size_wh: tuple[int, int], card: ModelCard) -> Result:
        return self._plan(instances, size_wh, card, {})

    def place(self, target: Target, result: Result, view: DepthView, card: ModelCard) -> Target:
        """A stem's depth must suit that of its truss, which a sensor misses far less often."""
        if target.kind != "cut":
            return super().place(target, result, view, card)
        truss = result.instances[target.details["truss"]]
        try:
            surface = find_surface(view, truss)
        except NoDepth as error:
            raise NoDepth(PLANT_UNSEEN) from error
        gap_px = abs(complex(*target.xy) - truss_top(truss.box))
        slack_m = surface.width_m / 2 + view.to_metres(gap_px, surface.middle_m)
        anchor = Anchor(surface.front_m - slack_m, surface.middle_m + surface.width_m / 2 + slack_m)
        return place_cut(target, result, view, anchor)

    def replan(self, placed: Result, view: DepthView, card: ModelCard) -> Result:
        clearances_px = {
            cut.details["truss"]: card.job_settings["clearance_mm"] * pixels_per_mm(cut, view)
            for cut in placed.targets
            if cut.kind == "cut" and cut.xyz
        }
        return self._plan(placed.instances, placed.size, card, clearances_px)

    def _plan(
        self,
        instances: list[Instance],
        size_wh: tuple[int, int],
        card: ModelCard,
        clearances_px: Mapping[int, float],
    ) -> Result:
        """`clearances_px` replaces the setting for some trusses."""
        result, settings = super().plan(instances, size_wh, card), Settings(**card.job_settings)
        stems = {i: mask for i in _with_roles(instances, card, ("stem",)) if (mask := instances[i].mask)}
        trusses = _with_roles(instances, card, TRUSS_ROLES)
        fruit = [instances[index].box for index in _with_roles(instances, card, ("fruit",))]
        all_stems = Mask.union(list(stems.values()))
        for truss in [target.instance for target in result.targets]:
            box = instances[truss].box
            region = stem_region(box, size_wh)
            in_view = Mask.crop(all_stems.window(region), *region[:2])
            if settings.method == "hough":
                cut = hough_cut(in_view, box)
            else:
                others = [instances[index].box for index in trusses if index != truss]
                own = clearances_px[truss] / truss_width(box) if truss in clearances_px else None
                cut = skeleton_cut(in_view, box, others, fruit, own or settings.clearance)
            if isinstance(cut, str):
                result.skipped.append(Skipped("cut", truss, cut))
            else:
                stem = next(index for index, mask in stems.items() if mask.contains(cut.xy))
                result.targets.append(Target("cut", stem, cut.xy, cut.direction, details={"truss": truss}))
        return result

    def main_metric(self, card: ModelCard) -> str:
        return "cut/f1"

    def choose_threshold(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> float:
        return choose_judged_threshold((self._judge_of(sample, card) for sample in samples), predictions)

    def judge(self, sample: Sample, result: Result, card: ModelCard) -> CutVerdicts:
        return _labelled_judge(sample, card)(result)

    def figures(
        self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard
    ) -> dict[str, float]:
        """Cuts by the model's own rule (`cut/`), and by the Hough rule (`hough_rule/`)."""
        figures: dict[str, float] = {}
        hough = replace(card, job_settings={**card.job_settings, "method": "hough", "clearance_mm": None})
        for prefix, ruled in (("cut", card), ("hough_rule", hough)):
            kept = zip(samples, above_threshold(predictions, card), strict=True)
            verdicts = [self._judge_of(sample, ruled)(found) for sample, found in kept]
            figures |= overall_and_by_condition(prefix, samples, verdicts, summarise_verdicts)
        return figures

    def score(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
        """Instance figures leave out the stems, which two models seek only above the trusses to pick."""
        stems = {name for name, role in card.roles if role == "stem"}
        if not any(label.name in stems and label.rle for sample in samples for label in sample.labels):
            raise InputError(
                "These labels have no stem masks. Test the truss model and the stem model apart."
            )
        figures = instance_figures(
            [replace(x, labels=tuple(one for one in x.labels if one.name not in stems)) for x in samples],
            [[instance for instance in found if instance.label not in stems] for found in predictions],
            replace(card, classes=tuple(name for name in card.classes if name not in stems)),
        )
        return figures | self.figures(samples, predictions, card)

    def tables(self, metrics: Mapping[str, float]) -> list[Table]:
        rules = {"cut/": "This model's rule", "hough_rule/": "Hough rule"}
        return figure_table("Cut points", metrics, CUT_ROWS, rules)

    def _judge_of(self, sample: Sample, card: ModelCard) -> Judge:
        judge = _labelled_judge(sample, card)
        return lambda kept: judge(self.plan(kept, sample.size_wh, card))


def is_to_pick(name: str, red: float, card: ModelCard) -> bool:
    """The class marked for picking; where none is, a truss that is red enough."""
    roles = dict(card.roles)
    if "pick" in roles.values():
        return roles.get(name) == "pick"
    return roles.get(name) == "truss" and red >= Settings(**card.job_settings).min_red_share


def _labelled_judge(sample: Sample, card: ModelCard) -> partial[CutVerdicts]:
    trusses, fruit = labels_with_roles(sample, card, TRUSS_ROLES), labels_with_roles(sample, card, ("fruit",))
    reds = [0.0] * len(trusses)
    if "pick" not in dict(card.roles).values():
        bgr = sample.read()
        reds = [red_share(bgr, truss.box_xyxy, [one.box_xyxy for one in fruit]) for truss in trusses]
    ripe = [is_to_pick(truss.name, red, card) for truss, red in zip(trusses, reds, strict=True)]
    linked = link_stems(trusses, ripe, labels_with_roles(sample, card, ("stem",)))
    return partial(judge_picks, linked, [mask for label in trusses + fruit if (mask := label.mask())])


def labels_with_roles(sample: Sample, card: ModelCard, wanted: Sequence[str]) -> list[Label]:
    roles = dict(card.roles)
    return [label for label in sample.labels if not label.ignore and roles.get(label.name) in wanted]


def _with_roles(instances: Sequence[Instance], card: ModelCard, wanted: Sequence[str]) -> list[int]:
    roles = dict(card.roles)
    return [index for index, instance in enumerate(instances) if roles.get(instance.label) in wanted]
