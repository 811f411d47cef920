import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mmagri.geometry.camera import Camera
from mmagri.geometry.obstacles import Obstacles
from mmagri.geometry.stem_line import StemLine
from mmagri.geometry.tool import MARGIN_M, Tool, choose_way_in, may_be_in_the_way, tool_orientation
from mmagri.masks import Mask

CUT = np.array([0.05, -0.02, 0.5])


def test_the_tool_fits_wherever_it_is_accepted_and_only_near_obstacles_block_it():
    rng, tool, blocked = np.random.default_rng(0), Tool(), 0
    for _ in range(200):
        axis = rng.normal(size=3) * (1, 1, 0.5)
        axis /= np.linalg.norm(axis)
        near = CUT + rng.normal(0, 0.025, (12, 3))
        far = near * rng.uniform(1, 1.05, (12, 1))
        way_in = choose_way_in(CUT, axis, Obstacles(near, far, np.arange(12)), tool)
        pose = Rotation.from_quat(tool_orientation(axis, way_in.direction))
        assert pose.apply([(1, 0, 0), (0, 0, 1)]) == pytest.approx(np.array([axis, way_in.direction]))
        assert way_in.direction @ CUT > 0

        points = pose.inv().apply(np.linspace(near, far, 200).reshape(-1, 3) - CUT).reshape(200, 12, 3)
        outside = np.abs(points - points.clip((-0.005, -0.015, -0.1), (0.005, 0.015, 0.01)))
        gaps = outside.max(axis=2).min(axis=0)
        if way_in.blocked_by is None:
            assert gaps.min() > 0.95 * MARGIN_M
        else:
            blocked += 1
            assert gaps[way_in.blocked_by] < MARGIN_M + 0.112 * np.tan(np.radians(3))
    assert 20 < blocked < 180


@pytest.mark.parametrize("degrees", range(0, 180, 25))
def test_a_stem_line_runs_through_the_middle_of_a_stem_that_is_partly_hidden(degrees):
    heading = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    normal = heading[::-1] * (-1, 1)
    xy = np.dstack(np.meshgrid(np.arange(600), np.arange(600))) - 300
    along, across = xy @ heading, xy @ normal
    is_hidden = (abs(along + 100) < 40) | ((abs(along - 80) < 25) & (across > -2))
    line = StemLine.fit(Mask.crop((abs(across) <= 10) & (abs(along) < 250) & ~is_hidden))
    seen = abs((line.points_xy - 300) @ heading) < 230
    assert abs((line.points_xy[seen] - 300) @ normal).max() < 2.5
    assert line.radii_px[seen] == pytest.approx(10, abs=2.5)
    places = [line.nearest(300 + offset * heading + 30 * normal) for offset in (-100, 80)]
    assert abs(places[0][0] - places[1][0]) == pytest.approx(180, abs=8)
    assert [gap for _, gap in places] == pytest.approx([20, 20], abs=3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2), (7, 7)])
def test_a_scrap_of_stem_has_a_line(shape):
    line = StemLine.fit(Mask(5, 5, np.ones(shape, bool)))
    assert np.isfinite(line.body_xy()).all() and line.nearest(np.array([5, 5]))[1] < 5


@pytest.mark.parametrize("distortion", [(), (-0.25, 0.05, 0, 0)])
def test_nothing_in_a_box_that_is_left_out_can_come_near_the_tool(distortion):
    rng, tool, left_out = np.random.default_rng(0), Tool(), 0
    camera = Camera(600, 600, 319.5, 239.5, distortion)
    for _ in range(100):
        cut = camera.pixels_to_rays(rng.uniform(0, (640, 480))) * rng.uniform(0.05, 1)
        corners = np.sort(rng.uniform(0, (640, 480), (2, 2)), axis=0)
        if not may_be_in_the_way(corners.reshape(1, 4), camera, cut, tool)[0]:
            left_out += 1
            rays = camera.pixels_to_rays(rng.uniform(*corners, (2000, 2)))
            gaps_m = np.linalg.norm(np.cross(rays, cut), axis=1) / np.linalg.norm(rays, axis=1)
            assert gaps_m.min() > tool.length_m + tool.tip_m + 0.015
    assert left_out > 15
