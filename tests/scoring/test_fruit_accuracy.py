from pathlib import Path

import pytest

from mmagri.card import ModelCard, Preparation
from mmagri.data.samples import Label, Sample
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.scoring.fruit_accuracy import score_fruit_accuracy

SIZE_WH = (100, 20)


def square(x, width=10):
    return x, 0, x + width, 10


def photo(condition, *starts):
    labels = tuple(Label("ripe", square(x), Mask.of_box(square(x)).to_rle(SIZE_WH)) for x in starts)
    return Sample(condition, Path(), SIZE_WH, labels, condition)


@pytest.mark.parametrize("output", ["dense", "boxes"])
def test_by_hand(output):
    def found(box, score):
        return Instance("ripe", score, box, None if output == "boxes" else Mask.of_box(box))

    card = ModelCard(("ripe",), output, Preparation(9, 9, (0,) * 3, (1,) * 3, True), {}, score_threshold=0.3)
    samples = [photo("bright", 0, 20), photo("dark", 0, 10, 20), photo("dark")]
    predictions = [
        [found(square(0), 0.9), found(square(20), 0.4), found(square(50), 0.6), found(square(70), 0.1)],
        [found(square(0, 30), 0.9)],  # three touching fruit as one: the pixels are right, and no fruit is
        [],
    ]
    figures = score_fruit_accuracy(samples, predictions, card)
    assert [figures[f"fruit/{key}"] for key in ("found", "missed", "false")] == [2, 3, 2]
    assert figures["fruit/accuracy"] == pytest.approx(2 / 7)
    assert figures["fruit/accuracy_at_0.5"] == pytest.approx(1 / 7)
    assert figures["fruit/iou"] == pytest.approx((2 / 3 + 1) / 2)
    assert (figures["fruit/condition/dark/accuracy"], figures["fruit/condition/dark/iou"]) == (0, 1)
