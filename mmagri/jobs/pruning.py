"""Pruning: one cut point and direction for each lateral."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mmagri.card import ModelCard
from mmagri.data.classes import class_key
from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.geometry import plan_cuts
from mmagri.jobs.base import Job, Predictions, above_threshold
from mmagri.results import Instance, Skipped, Target
from mmagri.scoring.cuts import choose_cut_threshold, score_cuts
from mmagri.scoring.merging import score_merging

NAMES_BY_ROLE = {
    "main_stem": ("main_stem", "mainstem", "trunk", "stem", "主茎", "主干"),
    "lateral": ("lateral", "side_stem", "side_shoot", "lateral_branch", "sucker", "侧枝"),
    "branch": ("branch",),
    "keep_out": ("keep_out", "wire", "pole", "fruit", "tomato", "truss"),
}
NO_ROLE = "none"


class Pruning(Job):
    config = "pruning/fieldnet_mnv4-s_pruning.py"
    needs_masks = True

    def main_metric(self, card: ModelCard) -> str:
        return "cut/f1"

    def assign_roles(self, classes: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
        by_name = {name: role for role, names in NAMES_BY_ROLE.items() for name in names}
        roles = {name: by_name.get(class_key(name).replace(" ", "_").replace("-", "_")) for name in classes}
        if len(classes) == 1 and not roles[classes[0]]:
            roles[classes[0]] = "branch"
        for name, role in given.items():
            if role not in (*NAMES_BY_ROLE, NO_ROLE):
                raise InputError(f"--role {name}={role}: use one of {', '.join(NAMES_BY_ROLE)} or {NO_ROLE}.")
            roles[name] = None if role == NO_ROLE else role
        played = set(roles.values())
        if "branch" not in played and not {"main_stem", "lateral"} <= played:
            raise InputError(
                f"Pruning cannot tell main stems and laterals from the classes {', '.join(classes)}. Say "
                "which is which, with --role NAME=main_stem --role NAME=lateral, or with --role NAME=branch "
                "for one class that holds both."
            )
        return {name: role for name, role in roles.items() if role}

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        try:
            plan_cuts([], [], (1, 1), **settings)
        except (TypeError, ValueError) as error:
            raise InputError(f"The pruning settings {dict(settings)} cannot be used: {error}") from error

    def find_targets(
        self, instances: Sequence[Instance], size_wh: tuple[int, int], card: ModelCard
    ) -> tuple[list[Target], list[Skipped]]:
        return find_targets(instances, dict(card.roles), size_wh, **card.job_settings)

    def choose_threshold(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> float:
        return choose_cut_threshold(
            samples,
            predictions,
            dict(card.roles),
            lambda found, size: self.find_targets(found, size, card)[0],
        )

    def score(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
        scorers = (super().score, merge_figures, cut_figures)
        return {name: value for score in scorers for name, value in score(samples, predictions, card).items()}


def find_targets(
    instances: Sequence[Instance], roles: Mapping[str, str], size_wh: tuple[int, int], **settings: Any
) -> tuple[list[Target], list[Skipped]]:
    """`plan_cuts` on the instances whose class has a role. Indices in the answer count all `instances`."""
    masks = {index: x.mask for index, x in enumerate(instances) if x.label in roles and x.mask is not None}
    indices = list(masks)
    played = [roles[instances[index].label] for index in indices]
    targets, skipped = plan_cuts(
        list(masks.values()), [None if role == "branch" else role for role in played], size_wh, **settings
    )
    return (
        [replace(target, instance=indices[target.instance]) for target in targets],
        [replace(refusal, instance=indices[refusal.instance]) for refusal in skipped],
    )


def merge_figures(samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
    """Merging by the model's own rule (`merge/`), and by the published one (`paper_merge/`)."""
    kept, roles = above_threshold(predictions, card), dict(card.roles)
    own = score_merging(samples, kept, roles, card.job_settings.get("method", "skeleton"), prefix="merge")
    return own | score_merging(samples, kept, roles, "paper", prefix="paper_merge")


def cut_figures(samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
    """Cut points by the model's own rule (`cut/`), and by the published one (`paper_rule/`)."""
    kept, roles = above_threshold(predictions, card), dict(card.roles)
    figures: dict[str, float] = {}
    for prefix, settings in (("cut", card.job_settings), ("paper_rule", {"method": "paper"})):
        targets = [
            find_targets(found, roles, sample.size_wh, **settings)[0]
            for sample, found in zip(samples, kept, strict=True)
        ]
        figures |= score_cuts(samples, targets, roles, prefix=prefix)
    return figures
