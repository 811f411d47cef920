"""Fruit: the centre and size of each."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.jobs.base import Job, Predictions
from mmagri.results import Instance, Result, Target
from mmagri.scoring.fruit_accuracy import ACCURACY_HEADLINES, score_fruit_accuracy


class Fruit(Job):
    config = "fruit/fieldnet_mnv4-s_fruit.py"
    box_config = "fruit/fieldnet-box_mnv4-s_fruit.py"
    scenes = "fruit"
    headlines = ACCURACY_HEADLINES

    def plan(self, instances: list[Instance], size_wh: tuple[int, int], card: ModelCard) -> Result:
        targets = [
            Target("fruit", index, xy, details={"diameter_px": diameter})
            for index, (xy, diameter) in enumerate(map(_circle, instances))
        ]
        return Result(size_wh, instances, targets)

    def figures(
        self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard
    ) -> dict[str, float]:
        return score_fruit_accuracy(samples, predictions, card)


def _circle(fruit: Instance) -> tuple[tuple[float, float], float]:
    """The smallest circle round a mask is the fruit's own while half of its rim shows."""
    if fruit.mask is None:
        x1, y1, x2, y2 = fruit.box
        return ((x1 + x2 - 1) / 2, (y1 + y2 - 1) / 2), max(x2 - x1, y2 - y1)
    outlines, _ = cv2.findContours(
        fruit.mask.pixels.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    (x, y), radius = cv2.minEnclosingCircle(np.concatenate(outlines))
    return (x + fruit.mask.x, y + fruit.mask.y), 2 * radius + 1  # outlines run through pixel centres
