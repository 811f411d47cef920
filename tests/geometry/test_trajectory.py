import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from mmagri.geometry.trajectory import FrameTree, Trajectory, pose_matrix

STILL = (0, 0, 0, 1)


def random_numbers(random):
    return (
        *random.normal(size=3),
        *Rotation.from_rotvec(random.normal(size=3)).as_quat() * random.choice([-1, 1]),
    )


@pytest.mark.parametrize("seed", range(5))
def test_rotation_takes_the_short_way(seed):
    random = np.random.default_rng(seed)
    ends, seconds = [random_numbers(random) for _ in range(2)], random.uniform(0, 0.4)
    expected = Slerp([0, 0.4], Rotation.from_quat([end[3:] for end in ends]))(seconds)
    pose = Trajectory([(0.4, ends[1]), (0, ends[0])]).at(seconds)
    np.testing.assert_allclose(pose[:3, :3], expected.as_matrix(), atol=1e-9)


def test_no_pose_is_made_up():
    path = Trajectory([(t, (x, 0, 0, *STILL)) for t, x in ((0, 0), (1, 1), (5, 1))])
    assert [path.at(t) is not None for t in (-0.1, 0, 0.5, 1, 3, 5.001, 5.1)] == [0, 1, 0, 1, 1, 1, 0]
    assert Trajectory([(0, (0,) * 7)]).at(0) is None


def test_poses_from_before_a_clock_was_set_back_are_dropped():
    path = Trajectory()
    for seconds in (50, 50.1, 3):
        path.add(seconds, (0, 0, 0, *STILL))
    assert path.at(50) is None and path.at(3) is not None


def test_a_tree_goes_through_the_common_ancestor():
    random, tree = np.random.default_rng(0), FrameTree()
    arm, lens, tool = (random_numbers(random) for _ in range(3))
    tree.add("map", "base", (0, 0, 0, *STILL), seconds=99)  # not on the way, and not known at the time
    for parent, child, numbers in (("base", "arm", arm), ("arm", "lens", lens), ("base", "tool", tool)):
        tree.add(parent, child, numbers)
    expected = np.linalg.inv(pose_matrix(tool)) @ pose_matrix(arm) @ pose_matrix(lens)
    np.testing.assert_allclose(tree.pose("lens", "tool", 0), expected, atol=1e-9)
    assert tree.pose("lens", "map", 0) is None and tree.pose("lens", "moon", 0) is None
