"""Pruning: one cut point and direction for each lateral."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat

from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.geometry import plan_cuts
from mmagri.geometry.axis import stem_anchor
from mmagri.geometry.depth_view import DepthView
from mmagri.geometry.pruning.skeleton import HIDDEN_WIDTHS
from mmagri.jobs.base import Predictions
from mmagri.jobs.deleafing import DeleafingJob, DeleafingSettings
from mmagri.jobs.placing import pixels_per_mm, place_cut
from mmagri.jobs.registry import register_job
from mmagri.results import Instance, Result, Skipped, Target
from mmagri.scoring.cut_matches import CUT_ROWS, CutMatches
from mmagri.scoring.cuts import choose_cut_threshold, judge_cuts, score_cuts
from mmagri.scoring.merging import score_merging
from mmagri.scoring.tables import Table, metric_table

_MERGE_ROWS = {
    "success": "Success",
    "lateral/success": "Success on laterals",
    "main_stem/success": "Success on main stems",
    "split_branches": "Branches found in pieces",
    "merged": "Merged into one",
    "wrong_joins": "Different branches joined",
}


class PruningSettings(DeleafingSettings):
    method: Literal["skeleton", "paper"] = "skeleton"
    clearance_px: PositiveFloat | None = None
    hidden_widths: NonNegativeFloat = HIDDEN_WIDTHS

    def cut_rule(self) -> dict[str, Any]:
        """The arguments of `plan_cuts`, which knows no depth."""
        return self.model_dump(include={"method", "clearance_px", "hidden_widths"})


@register_job("pruning")
class Pruning(DeleafingJob):
    settings_class = PruningSettings
    settings: PruningSettings
    config = "pruning/fieldnet_mnv4-s_pruning.py"
    needs_masks = True
    names_by_role = {
        "main_stem": ("main_stem", "mainstem", "trunk", "stem", "主茎", "主干"),
        "lateral": ("lateral", "side_stem", "side_shoot", "lateral_branch", "sucker", "侧枝"),
        "branch": ("branch",),
        "keep_out": ("keep_out", "wire", "pole", "fruit", "tomato", "truss"),
    }
    headlines = {
        "cut/success": "Cut success",
        "cut/precision": "Cut precision",
        "cut/harmful": "Harmful cuts",
    }

    @classmethod
    def complete_roles(cls, roles: dict[str, str | None]) -> dict[str, str | None]:
        if list(roles.values()) == [None]:
            return dict.fromkeys(roles, "branch")
        played = set(roles.values())
        if "branch" not in played and not {"main_stem", "lateral"} <= played:
            raise InputError(
                f"Pruning cannot tell main stems and laterals from the classes {', '.join(roles)}. Say "
                "which is which, with --role NAME=main_stem --role NAME=lateral, or with --role NAME=branch "
                "for one class that holds both."
            )
        return roles

    def plan(self, instances: list[Instance], size_wh: tuple[int, int]) -> Result:
        targets, skipped = find_targets(instances, self.roles, size_wh, **self.settings.cut_rule())
        return Result(size_wh, instances, targets, skipped)

    def place(self, target: Target, result: Result, view: DepthView) -> Target:
        """A lateral's depth must suit that of its main stem, which a sensor misses far less often."""
        junction = target.junction or target.xy
        stems = [
            x.mask
            for index, x in enumerate(result.instances)
            if x.mask and index != target.instance and self.roles.get(x.label) in ("main_stem", "branch")
        ]
        cut = place_cut(target, result, view, stem_anchor(view, stems, junction, target.xy))
        stub_mm = math.dist(cut.xy, junction) / pixels_per_mm(cut, view)
        return replace(cut, details=cut.details | {"clearance_mm": stub_mm})

    def replan(self, placed: Result, view: DepthView) -> Result:
        assert self.settings.clearance_mm is not None
        own_px: dict[int, float] = {}
        for cut in (cut for cut in placed.targets if cut.xyz):
            clearance_px = self.settings.clearance_mm * pixels_per_mm(cut, view)
            own_px[cut.instance] = max(clearance_px, own_px.get(cut.instance, 0))
        settings = self.settings.cut_rule()
        targets, skipped = find_targets(placed.instances, self.roles, placed.size, own_px, **settings)
        return replace(placed, targets=targets, skipped=skipped)

    def main_metric(self) -> str:
        return "cut/f1"

    def choose_threshold(self, samples: Sequence[Sample], predictions: Predictions) -> float:
        return choose_cut_threshold(
            samples, predictions, self.roles, lambda found, size: self.plan(found, size).targets
        )

    def metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        return self.merge_metrics(samples, predictions) | self.cut_metrics(samples, predictions)

    def merge_metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        """Merging by the model's own rule (`merge/`), and by the published one (`paper_merge/`)."""
        kept = self.above_threshold(predictions)
        own = score_merging(samples, kept, self.roles, self.settings.method, prefix="merge")
        return own | score_merging(samples, kept, self.roles, "paper", prefix="paper_merge")

    def cut_metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        """Cut points by the model's own rule (`cut/`), and by the published one (`paper_rule/`)."""
        kept = self.above_threshold(predictions)
        metrics: dict[str, float] = {}
        for prefix, rule in (("cut", self.settings.cut_rule()), ("paper_rule", {"method": "paper"})):
            targets = [
                find_targets(found, self.roles, sample.size_wh, **rule)[0]
                for sample, found in zip(samples, kept, strict=True)
            ]
            metrics |= score_cuts(samples, targets, self.roles, prefix=prefix)
        return metrics

    def tables(self, metrics: Mapping[str, float]) -> list[Table]:
        own, published = "This model's rule", "Published rule"
        merges = {"merge/": own, "paper_merge/": published}
        return [
            *metric_table("Cut points", metrics, CUT_ROWS, {"cut/": own, "paper_rule/": published}),
            *metric_table("Merging the pieces of a branch", metrics, _MERGE_ROWS, merges),
        ]

    def match_cuts(self, sample: Sample, result: Result) -> CutMatches:
        return judge_cuts(sample, result.targets, self.roles)


def find_targets(
    instances: Sequence[Instance],
    roles: Mapping[str, str],
    size_wh: tuple[int, int],
    own_clearances_px: Mapping[int, float] | None = None,
    **settings: Any,
) -> tuple[list[Target], list[Skipped]]:
    """`plan_cuts` on the instances whose class has a role. Indices count all `instances`."""
    masks = {index: x.mask for index, x in enumerate(instances) if x.label in roles and x.mask is not None}
    indices = list(masks)
    played = [roles[instances[index].label] for index in indices]
    own_px = {indices.index(index): px for index, px in (own_clearances_px or {}).items()}
    targets, skipped = plan_cuts(
        list(masks.values()),
        [None if role == "branch" else role for role in played],
        size_wh,
        own_clearances_px=own_px,
        **settings,
    )
    return (
        [replace(target, instance=indices[target.instance]) for target in targets],
        [replace(refusal, instance=indices[refusal.instance]) for refusal in skipped],
    )
