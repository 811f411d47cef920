import numpy as np
import pytest

from mmagri.card import ModelCard
from mmagri.jobs.fruit import Fruit
from mmagri.masks import Mask
from mmagri.results import Instance


def test_a_half_hidden_fruit_keeps_its_centre_and_size():
    rows, columns = np.indices((100, 100))
    mask = Mask.crop((np.hypot(columns - 60, rows - 40) <= 20) & (columns + rows <= 102))
    found = [Instance("ripe", 1, mask.box_xyxy, mask), Instance("green", 1, (10, 20, 31, 37))]
    from_mask, from_box = (
        Fruit(ModelCard(("ripe", "green"), "dense", None, {})).plan(found, (100, 100)).targets
    )
    assert (*from_mask.xy, from_mask.details["diameter_px"]) == pytest.approx((60, 40, 41), abs=0.6)
    assert (from_box.xy, from_box.details) == ((20, 28), {"diameter_px": 21})
