"""Alignment, against what the colour camera would itself measure in a ray-traced scene."""

import cv2
import numpy as np
import pytest

from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.geometry.registration import Homography, MappingTable, Reprojection

DEPTH = Camera(100, 100, 63.5, 47.5, size_wh=(128, 96))
COLOUR = Camera(300, 300, 127.5, 95.5, size_wh=(256, 192))


def rig(colour=COLOUR, depth=DEPTH, turn=(0, 0, 0), shift=(-0.05, 0, 0), **settings):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = cv2.Rodrigues(np.array(turn, float))[0], shift
    sizes = {"size_wh": colour.size_wh, "depth_size_wh": depth.size_wh}
    return Reprojection(camera=colour, depth_camera=depth, depth_to_colour=transform, **sizes, **settings)


def pixels(camera):
    return np.stack(np.meshgrid(*map(np.arange, camera.size_wh)), axis=-1)


def trace(camera, to_world, centre, radius):
    """The z of a ball before a slanted wall, and where the ball is seen."""
    rays = camera.pixels_to_rays(pixels(camera)) @ to_world[:3, :3].T
    origin, normal = to_world[:3, 3], np.array([0.3, 0.1, 1])
    wall = (1.5 - normal @ origin) / (rays @ normal)
    a, b = (rays**2).sum(axis=1), rays @ (centre - origin)
    under_root = b**2 - a * (((centre - origin) ** 2).sum() - radius**2)
    z = np.where(under_root > 0, (b - np.sqrt(under_root.clip(0))) / a, wall)
    return z.reshape(camera.size_wh[::-1]), (under_root > 0).reshape(camera.size_wh[::-1])


@pytest.mark.parametrize("seed", range(8))
def test_aligned_depth_is_what_the_colour_camera_would_measure(seed):
    random = np.random.default_rng(seed)
    colour = Camera(300, 305, 130, 92, (random.uniform(-0.2, 0.2), 0, 0.002, -0.001), (256, 192))
    depth_camera = Camera(100, 101, 62, 49, (random.uniform(-0.1, 0.1), 0, 0, 0), (128, 96))
    shift = (random.choice([-0.05, 0.05]), *random.uniform(-0.02, 0.02, 2))
    registration = rig(colour, depth_camera, random.uniform(-0.04, 0.04, 3), shift)
    centre = np.array([0, 0, random.uniform(0.4, 0.7)])
    depth, on_ball = trace(depth_camera, registration.depth_to_colour, centre, 0.08)
    truth, ball = trace(colour, np.eye(4), centre, 0.08)

    aligned, ir = registration.align(np.rint(depth * 1000).astype(np.uint16), np.where(on_ball, 900, 200))

    inner = cv2.erode(ball.view(np.uint8), np.ones((11, 11))) > 0
    assert np.abs(aligned[inner] - 1000 * truth[inner]).max() < 8
    assert (ir[inner] == 900).all()
    beyond_shadow = cv2.dilate(ball.view(np.uint8), np.ones((81, 81))) == 0
    assert np.abs(aligned[beyond_shadow] - 1000 * truth[beyond_shadow]).max() < 8
    assert set(np.unique(ir)) == {0, 200, 900}
    assert ((ir == 0) == (aligned == 0)).all()


def test_the_nearer_surface_wins_and_its_shadow_stays_empty():
    depth = np.full((96, 128), 1500, np.uint16)
    depth[:, 60:70] = 500
    # Columns 59.5 to 69.5 land at 115.5 to 145.5, less 15 px m / z of parallax: 30 px, and 10 for the wall.
    assert rig().align(depth)[0][50].tolist() == [1500] * 86 + [500] * 30 + [0] * 20 + [1500] * 120


@pytest.mark.parametrize("focal", [60, 100, 173, 291, 750])
def test_a_noisy_surface_has_no_pinholes_at_any_enlargement(focal):
    depth = np.random.default_rng(0).normal(500, 5, (96, 128)).astype(np.uint16)
    colour = Camera(focal, focal, focal * 0.4, focal * 0.3, size_wh=(int(focal * 0.8), int(focal * 0.6)))
    aligned, _ = rig(colour).align(depth)
    assert aligned.all()
    assert np.isin(aligned, depth).all()


@pytest.mark.parametrize("nothing", [0, np.nan, np.inf, -1, 65535])
def test_a_hole_keeps_its_size_and_metres_stay_metres(nothing):
    depth = np.full((96, 128), 0.5, np.float32)
    depth[40, 60] = nothing
    aligned, ir = rig().align(depth)
    expected = np.full((192, 256), 0.5, np.float32)
    expected[72:75, 86:89] = 0
    np.testing.assert_array_equal(aligned, expected)
    assert aligned.dtype == expected.dtype
    assert ir is None


def test_depth_is_measured_from_the_colour_camera_in_the_same_unit():
    aligned, _ = rig(shift=(0, 0, 0.02), depth_scale=0.0001).align(np.full((96, 128), 5000, np.uint16))
    assert (aligned == 5200).all()


def test_a_frame_without_readings_stays_empty():
    assert not rig().align(np.zeros((96, 128), np.uint16))[0].any()


def test_points_outside_the_view_do_not_fold_back_into_it():
    colour = Camera(100, 100, 63.5, 47.5, (-0.6, 0, 0, 0), (128, 96))
    wide = Camera(50, 50, 63.5, 47.5, size_wh=(128, 96))
    outside = np.linalg.norm(pixels(wide) - (63.5, 47.5), axis=-1) > 50
    aligned, _ = rig(colour, wide, shift=(0, 0, 0)).align(np.where(outside, 500, 1000).astype(np.uint16))
    assert set(np.unique(aligned)) == {0, 1000}


def test_a_homography_copies_readings_and_holes():
    depth = np.array([[500, 0], [2000, 700]], np.uint16)
    matrix = np.array([[3, 0, 1], [0, 3, 1], [0, 0, 1.0]])
    aligned, ir = Homography(matrix=matrix, depth_size_wh=(2, 2), size_wh=(8, 6)).align(depth, depth + 1)
    np.testing.assert_array_equal(aligned, np.pad(depth.repeat(3, 0).repeat(3, 1), ((0, 0), (0, 2))))
    assert ir[0].tolist() == [501] * 3 + [1] * 3 + [0] * 2


def test_an_sdk_table_handles_occlusion_and_invalid_entries():
    depth = np.full((96, 128), 1500, np.uint16)
    depth[:, 60:70] = 500
    table = (pixels(DEPTH) - (63.5, 47.5)) * 3 + (127.5, 95.5)
    table[..., 0] -= 15_000 / depth
    table[:, 90] = -np.inf
    aligned, _ = MappingTable(table, (256, 192)).align(depth)
    assert aligned[50].tolist() == [1500] * 86 + [500] * 30 + [0] * 20 + [1500] * 60 + [0] * 3 + [1500] * 57


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([np.ones((192, 256), np.uint16)], "depth is 256x192, but the registration is for 128x96"),
        ([np.ones((96, 128), np.uint16), np.ones((48, 64))], "infrared is 64x48"),
        ([np.ones((96, 128), np.uint8)], "picture of depth"),
        ([np.ones((96, 128, 3), np.uint16)], "height, width"),
        ([None], "not NoneType"),
    ],
)
def test_wrong_frames_are_refused(frames, message):
    with pytest.raises(InputError, match=message):
        rig().align(*frames)
