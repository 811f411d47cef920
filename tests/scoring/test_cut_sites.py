from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mmagri.data.samples import Label, Sample
from mmagri.masks import Mask
from mmagri.results import Target
from mmagri.scoring.cut_sites import find_cut_sites
from mmagri.scoring.cuts import score_cuts

SIZE, TRUSS = (960, 720), (180, 370, 300, 490)
ROLES = {name: name for name in ("main_stem", "lateral", "peduncle", "rachis", "truss")}


def stalk(name, box, start_xy=None, **stated):
    lines = (np.array([(*start_xy, 11), (*start_xy, 11)]),) if start_xy else ()
    return Label(name, box, Mask.of_box(box).to_rle(SIZE), centre_lines=lines, **stated)


STATED = (
    stalk("main_stem", (400, 0, 430, 720)),
    stalk("lateral", (430, 195, 600, 206), (430, 200), junction_xy=(430, 200)),
    stalk("lateral", (700, 95, 800, 106), ignore=True),
    stalk("peduncle", (300, 395, 400, 406), (399, 400), truss_box_xyxy=TRUSS),
    stalk("rachis", (220, 395, 300, 406), (299, 400)),
    stalk("rachis", (430, 595, 560, 606), (430, 600)),
    Label("truss", TRUSS),
)
MASKS_ALONE = tuple(replace(x, junction_xy=None, truss_box_xyxy=None, centre_lines=()) for x in STATED)


def photo(labels):
    return Sample("a", Path("a.png"), SIZE, labels)


@pytest.mark.parametrize("labels", [STATED, MASKS_ALONE])
def test_masks_alone_give_the_sites_that_the_labels_would_state(labels):
    lateral, peduncle, harvested = find_cut_sites(photo(labels), ROLES)
    assert (lateral.name, peduncle.name, harvested.name) == ("lateral", "peduncle", "rachis")
    assert (*lateral.junction_xy, *lateral.xy) == pytest.approx((430, 200, 452, 200), abs=1)
    assert (*peduncle.junction_xy, *peduncle.xy) == pytest.approx((399, 400, 367, 400), abs=3)
    assert peduncle.truss_xy == (239.5, 429.5) and harvested.xy == pytest.approx((452, 600), abs=1)


@pytest.mark.parametrize(("labels", "derived", "right"), [(STATED, 0, 1), (MASKS_ALONE, 1, 0)])
def test_scoring_says_what_it_derived_and_gives_only_ribbons_some_slack(labels, derived, right):
    beside_the_edge = Target("cut", 0, (452, 208))
    metrics = score_cuts([photo(labels)], [[beside_the_edge]], ROLES)
    assert (metrics["cut/derived"], metrics["cut/right"]) == (derived, right)
