import cmath
import math

import pytest

from mmagri.geometry.outline import as_xy
from mmagri.geometry.pruning.whole_plant import junction_likeness
from mmagri.results import Target
from tests.geometry.picking.test_peduncles import Scene


@pytest.mark.parametrize("turned", (0, 35, 90))
@pytest.mark.parametrize(
    ("degrees", "width", "wanted"),
    [(90, 24, 1), (30, 24, (0.5 / 0.85) ** 2), (90, 6, 6 / 40 / 0.4)],
)
def test_a_lateral_at_a_narrow_angle_or_far_thinner_than_its_stem_is_doubted(turned, degrees, width, wanted):
    scene = Scene(turned)
    tip_xy = as_xy(320 + 300j + cmath.rect(150, math.radians(degrees - 90)))
    junction, tip = scene.xy((320, 300), tip_xy)
    cut = Target("cut", 0, tuple(tip), tuple((tip - junction) / 150), junction=tuple(junction))
    lateral, stem = scene.stalk((320, 300), tip_xy, width=width), scene.stalk((300, 50), (300, 550), width=40)
    assert junction_likeness(cut, lateral, [stem], (960, 720)) == pytest.approx(wanted, abs=0.08)
