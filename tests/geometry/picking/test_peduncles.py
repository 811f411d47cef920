import cv2
import numpy as np
import pytest

from mmagri.geometry.picking.cut_points import NoCut
from mmagri.geometry.picking.peduncles import link_trusses, peduncle_cut
from mmagri.masks import Mask


class Scene:
    """Draws on a 600 px square that is turned about its middle."""

    def __init__(self, degrees=0):
        self.turn = cv2.getRotationMatrix2D((300, 300), float(degrees), 1)

    def xy(self, *points):
        return np.array(points) @ self.turn[:, :2].T + self.turn[:, 2]

    def stalk(self, *points, width=12):
        pixels = np.zeros((600, 600), np.uint8)
        cv2.polylines(pixels, [np.rint(self.xy(*points)).astype(np.int32)], False, 1, width)
        return Mask.crop(pixels)

    def truss(self, centre, side=110):
        (xy,) = self.xy(centre)
        return (*(xy - side / 2), *(xy + side / 2))


@pytest.mark.parametrize("degrees", np.random.default_rng(0).uniform(0, 360, 12))
def test_a_peduncle_is_followed_past_a_nearer_truss_and_cut_between_stem_and_fork(degrees):
    scene = Scene(degrees)
    stem = scene.stalk((150, 100), (150, 500), width=30)
    peduncle = scene.stalk((150, 200), (270, 220))
    rachis = scene.stalk((270, 220), (380, 290), (390, 380), width=9)
    trusses = [scene.truss((220, 270)), scene.truss((380, 330))]

    links = link_trusses([peduncle], [rachis], [stem], trusses)
    assert list(links) == [1] and links[1].rivals == []
    cut = peduncle_cut(peduncle, links[1].base_xy, [stem], lambda xy: 1.0)
    upright = cv2.invertAffineTransform(scene.turn)
    x, _ = upright @ (*cut.xy, 1)
    assert peduncle.contains(cut.xy) and 180 < x < 260
    assert upright[:, :2] @ cut.direction == pytest.approx((0.986, 0.164), abs=0.12)


def test_a_peduncle_far_from_every_truss_carries_none_and_one_between_two_names_its_rival():
    scene = Scene()
    peduncle, stem = scene.stalk((300, 100), (300, 200)), scene.stalk((100, 90), (500, 90), width=30)
    assert link_trusses([peduncle], [], [stem], [scene.truss((300, 500))]) == {}
    links = link_trusses([peduncle], [], [stem], [scene.truss((245, 250)), scene.truss((360, 250))])
    assert list(links) == [0] and links[0].rivals == [1]


def test_the_cut_goes_where_the_model_is_sure_and_keeps_its_clearance():
    scene = Scene()
    peduncle, stem = scene.stalk((100, 200), (300, 200)), scene.stalk((100, 0), (100, 500), width=20)
    near_stem = peduncle_cut(peduncle, (110, 200), [stem], lambda xy: 1 - abs(xy[0] - 130) / 200)
    assert near_stem.xy == pytest.approx((130, 200), abs=1)
    kept_off = peduncle_cut(peduncle, (110, 200), [stem], lambda xy: 1 - abs(xy[0] - 140) / 200, 60)
    assert kept_off.xy == pytest.approx((170, 200), abs=1)
    with pytest.raises(NoCut):
        peduncle_cut(peduncle, (110, 200), [stem], lambda xy: 1.0, clearance_px=250)


@pytest.mark.parametrize("degrees", (0, 70, 200))
def test_a_peduncle_mask_that_runs_on_past_the_fork_is_cut_before_it(degrees):
    scene = Scene(degrees)
    stem = scene.stalk((100, 100), (500, 100), width=30)
    arms = [scene.stalk((300, 110), (300, 170), (x, 330)) for x in (190, 410)]
    forked = Mask.union(arms)
    (link,) = link_trusses([forked], [], [stem], [scene.truss((300, 330), side=260)]).values()
    cut = peduncle_cut(forked, link.base_xy, [stem], lambda xy: 1.0)
    x, y = cv2.invertAffineTransform(scene.turn) @ (*cut.xy, 1)
    assert abs(x - 300) < 3 and 125 < y < 165


def test_a_link_is_less_likely_with_no_stem_at_its_base_or_with_the_truss_far_off():
    scene = Scene()
    peduncle, stem = scene.stalk((300, 100), (300, 200)), scene.stalk((100, 90), (500, 90), width=30)

    def likeness(stems, truss_y):
        return link_trusses([peduncle], [], stems, [scene.truss((300, truss_y), side=130)])[0].likeness

    assert likeness([stem], 215) == 1
    assert likeness([], 215) < 0.8 and likeness([stem], 330) < 0.5
