import numpy as np
import pytest

from mmagri.geometry.spraying import Boom, plan_spray
from mmagri.masks import Mask

SIZE_WH = (200, 100)


def boom(**settings):
    """A pixel is 1 cm, a band 25 px, and a valve needs 5 px to switch."""
    return Boom(**{"nozzles": 4, "view_height_m": 1.0, "min_switch_s": 0.045, **settings})


def block(x1, y1, x2, y2, form="tree"):
    return form, Mask.crop(np.ones((y2 - y1, x2 - x1)), x1, y1)


def openings(*crowns, **settings):
    plan = plan_spray(crowns, SIZE_WH, boom(**settings))
    return [plan.openings(nozzle) for nozzle in range(len(plan.flow))]


def test_each_nozzle_follows_the_crowns_in_its_band():
    crowns = block(20, 25, 60, 75), block(150, 50, 200, 100)
    assert openings(*crowns) == [[(150, 200, 1)], [(20, 60, 1), (150, 200, 1)], [(20, 60, 1)], []]
    assert plan_spray(crowns, SIZE_WH, boom()).saved == pytest.approx(1 - 180 / 800)


def test_a_band_with_too_little_crown_stays_shut():
    crown = block(20, 23, 60, 50)  # 2 of the top band's 25 rows
    assert [len(openings(crown, min_coverage=least)[3]) for least in (0.08, 0.09)] == [1, 0]
    assert plan_spray([crown], SIZE_WH, boom(min_coverage=0.09)).wetted(crown[1]) == 25 * 40


def test_what_a_valve_cannot_follow():
    left, right = block(20, 0, 60, 50), block(62, 0, 100, 50)
    assert openings(left, right)[3] == [(20, 58, 1), (64, 100, 1)]
    assert openings(left, right, block(60, 30, 62, 50))[3] == [(20, 100, 1)]
    assert openings(block(20, 0, 24, 25))[3] == []
    assert openings(left, right, min_switch_s=0)[3] == [(20, 60, 1), (62, 100, 1)]


def test_a_form_has_its_own_settings():
    forms = {"thin": {"flow": 0.5, "margin_m": 0.1}, "young": {"flow": 0}}
    crowns = block(20, 0, 60, 25, "thin"), block(60, 0, 100, 25), block(120, 0, 160, 25, "young")
    assert openings(*crowns, forms=forms)[3] == [(10, 60, 0.5), (60, 100, 1)]


def test_bands_may_overlap_and_leave_rows_out():
    plan = plan_spray(
        [crown := block(0, 0, 10, 100)], SIZE_WH, boom(nozzles=2, bands_m=[[0.2, 0.6], [0.5, 1.4]])
    )
    assert (plan.band_rows, plan.wetted(crown[1])) == ([(40, 80), (0, 50)], 800)


@pytest.mark.parametrize(
    ("travel", "seconds"), [("right", (3 + 0.5) / 2 - 0.1), ("left", (3 - 0.5) / 2 - 0.1)]
)
def test_a_command_leads_by_the_valve_delay(travel, seconds):
    sprayer = boom(speed_m_s=2, valve_delay_s=0.1, camera_lead_m=3, travel=travel)
    assert sprayer.command_time(150, SIZE_WH) == pytest.approx(seconds)


@pytest.mark.parametrize("seed", range(30))
def test_gaps_stay_shut_and_no_valve_switches_too_fast(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, (170, 70), (rng.integers(12), 2))
    crowns = [block(*corner, *corner + rng.integers(1, 30, 2), rng.choice(["a", "b"])) for corner in corners]
    sprayer = boom(nozzles=int(rng.integers(1, 9)), forms={"a": {"flow": 0.5}})
    plan, canopy = plan_spray(crowns, SIZE_WH, sprayer), Mask.union([mask for _, mask in crowns])
    assert not plan.flow[:, ~canopy.to_full(SIZE_WH).any(axis=0)].any()
    wet = np.zeros(SIZE_WH[::-1], bool)
    for nozzle, (top, bottom) in enumerate(plan.band_rows):
        assert (np.diff(np.flatnonzero(np.diff(plan.flow[nozzle] > 0))) >= 5).all()
        for start, end, _ in plan.openings(nozzle):
            wet[top:bottom, start:end] = True
    assert plan.wetted(canopy) == (wet & canopy.to_full(SIZE_WH)).sum()
    mirrored = [(form, Mask.crop(mask.to_full(SIZE_WH)[:, ::-1])) for form, mask in crowns]
    assert np.array_equal(plan_spray(mirrored, SIZE_WH, sprayer).flow, plan.flow[:, ::-1])
