"""The part that all jobs share: finding and scoring instances."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.results import Instance, Skipped, Target
from mmagri.scoring.instances import choose_instance_threshold, score_instances

Predictions = Sequence[Sequence[Instance]]
"""For each photo, its instances down to the score floor."""


class Job:
    config: str = "_base_/models/fieldnet.py"
    """The recommended config, below `configs/`."""
    needs_masks: bool = False

    def main_metric(self, card: ModelCard) -> str:
        """The figure that chooses `best.pth`."""
        return {"boxes": "box/ap", "semantic": "pixel/iou"}.get(card.output, "mask/ap")

    def assign_roles(self, classes: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
        """Each class's role: as `given` by the user, or as its name says. Other classes play no part."""
        if given:
            raise InputError("--role needs a job, and this config has none. Inherit one from _base_/jobs.")
        return {}

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        """Refuse, before any time is spent, the config's `job` settings that cannot work."""

    def find_targets(
        self, instances: Sequence[Instance], size_wh: tuple[int, int], card: ModelCard
    ) -> tuple[list[Target], list[Skipped]]:
        return [], []

    def choose_threshold(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> float:
        return choose_instance_threshold(samples, predictions, masks=card.output != "boxes")

    def score(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
        """Every figure of this job, at the card's threshold."""
        return instance_figures(samples, predictions, card)


def instance_figures(
    samples: Sequence[Sample], predictions: Predictions, card: ModelCard
) -> dict[str, float]:
    return score_instances(
        samples, predictions, card.classes, card.score_threshold, masks=card.output != "boxes"
    )


def above_threshold(predictions: Predictions, card: ModelCard) -> Predictions:
    return [
        [instance for instance in found if instance.score >= card.score_threshold] for found in predictions
    ]
