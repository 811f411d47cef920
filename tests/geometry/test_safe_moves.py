from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from mmagri.geometry.camera import Camera
from mmagri.geometry.safe_moves import move_safely
from mmagri.jobs.pruning import cut_parts, stalks_of
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Target
from mmagri.synth.pruning import draw_scene

ROLES = {"main_stem": "main_stem", "lateral": "lateral"}


@pytest.mark.parametrize("seed", range(2))
def test_a_cut_stays_on_its_lateral_and_comes_no_nearer_to_a_stem(seed):
    scene, random = draw_scene(seed), np.random.default_rng(seed)
    instances = [Instance(x.name, 1, x.box_xyxy, x.mask()) for x in scene.labels]
    result = Result((640, 480), instances, cut_parts(stalks_of(instances, ROLES), (640, 480))[0])
    stems = Mask.union([x.mask for x in instances if x.label == "main_stem"]).to_full(result.size)
    stem_pixels = np.argwhere(stems & ~ndimage.binary_erosion(stems))[:, ::-1]
    moved = 0
    for target in result.targets:
        for _ in range(15):
            xy = move_safely(target, result, None, target.xy + random.normal(0, 4, 2)).xy
            before, after = (np.linalg.norm(stem_pixels - point, axis=1).min() for point in (target.xy, xy))
            assert instances[target.instance].mask.contains(xy) and after >= before - 0.5
            moved += xy != target.xy
    assert moved > 5 * len(result.targets) > 0


def test_xyz_follows_the_pixel_and_a_little_of_the_depth():
    pose = np.array([[0, 0, 1, 1], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)  # looking along x
    camera = Camera(100, 100, 50, 50, pose=pose)
    cut = Target("cut", 0, (50, 50), (1, 0), xyz=(1.5, 0, 0), direction_xyz=(0, -1, 0))
    result = Result((100, 100), [Instance("lateral", 1, (0, 0, 100, 100), Mask.crop(np.ones((100, 100))))])
    wanted = np.array([52, 50]), np.array([1.6, 0, 0])
    assert move_safely(cut, result, camera, *wanted).xyz == pytest.approx((1.502, -0.02 * 0.502, 0))
    leaning = replace(cut, direction_xyz=(-1, 0, 0))
    assert move_safely(leaning, result, camera, *wanted).xyz[0] == pytest.approx(1.5005)
