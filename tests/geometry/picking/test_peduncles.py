import cv2
import numpy as np
import pytest

from mmagri.geometry.picking.peduncles import link_trusses, peduncle_base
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
def test_a_peduncle_is_followed_past_a_nearer_truss_and_starts_on_its_stem(degrees):
    scene = Scene(degrees)
    stem = scene.stalk((150, 100), (150, 500), width=30)
    peduncle = scene.stalk((150, 200), (270, 220))
    rachis = scene.stalk((270, 220), (380, 290), (390, 380), width=9)
    trusses = [scene.truss((220, 270)), scene.truss((380, 330))]

    assert link_trusses([peduncle], [rachis], [stem], trusses) == {1: 0}
    base_xy = peduncle_base(peduncle, trusses[1], [stem])
    assert cv2.invertAffineTransform(scene.turn) @ (*base_xy, 1) == pytest.approx((163, 202), abs=6)


def test_a_peduncle_far_from_every_truss_carries_none_and_one_between_two_carries_the_nearer():
    scene = Scene()
    peduncle, stem = scene.stalk((300, 100), (300, 200)), scene.stalk((100, 90), (500, 90), width=30)
    assert link_trusses([peduncle], [], [stem], [scene.truss((300, 500))]) == {}
    assert link_trusses([peduncle], [], [stem], [scene.truss((245, 250)), scene.truss((360, 250))]) == {0: 0}
