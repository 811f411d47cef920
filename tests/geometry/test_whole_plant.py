import cmath
import math

import pytest

from mmagri.geometry.outline import as_xy
from mmagri.geometry.whole_plant import junction_likeness, peduncle_likeness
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


@pytest.mark.parametrize("turned", (0, 35, 90))
def test_a_lateral_that_meets_a_second_stem_is_doubted(turned):
    scene = Scene(turned)
    junction, tip = scene.xy((320, 300), (470, 300))
    cut = Target("cut", 0, tuple(tip), tuple((tip - junction) / 150), junction=tuple(junction))
    lateral, own = scene.stalk((320, 300), (470, 300), width=24), scene.stalk((300, 50), (300, 550), width=40)
    near, far = (scene.stalk((x, 200), (x, 400), width=20) for x in (478, 540))
    likenesses = [junction_likeness(cut, lateral, [own, other], (960, 720)) for other in (near, far)]
    assert likenesses == pytest.approx([0.6, 1])


@pytest.mark.parametrize("turned", (0, 35, 90))
@pytest.mark.parametrize(
    ("start", "end", "wanted"),
    [((300, 320), (300, 420), 0.4), ((330, 250), (430, 250), 1), ((500, 320), (500, 420), 1)],
)
def test_a_peduncle_that_goes_on_from_a_stems_end_is_doubted(turned, start, end, wanted):
    scene = Scene(turned)
    xy, tip = scene.xy(start, end)
    cut = Target("cut", 0, tuple(xy), tuple((tip - xy) / 100))
    stem = scene.stalk((300, 100), (300, 300), width=16)
    assert peduncle_likeness(cut, [stem], (960, 720)) == pytest.approx(wanted, abs=0.05)
