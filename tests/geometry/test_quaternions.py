import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from mmagri.geometry import quaternions


def assert_same(quaternion, rotation):
    assert quaternion[3] >= 0
    assert abs(np.linalg.norm(quaternion) - 1) < 1e-12
    np.testing.assert_allclose(Rotation.from_quat(quaternion).as_matrix(), rotation.as_matrix(), atol=1e-9)


def test_they_agree_with_scipy():
    half_turns = [Rotation.from_rotvec(np.pi * axis) for axis in np.eye(3)]
    rotations = [Rotation.from_quat(numbers) for numbers in np.random.default_rng(0).normal(size=(34, 4))]
    for first, second in zip(
        [Rotation.identity(), *half_turns, *rotations[:15]], rotations[15:], strict=True
    ):
        start, goal = (quaternions.from_matrix(one.as_matrix()) for one in (first, second))
        assert_same(start, first)
        assert_same(quaternions.multiply(goal, start), second * first)
        np.testing.assert_allclose(quaternions.x_axis(start), first.apply((1, 0, 0)), atol=1e-9)
        between = Slerp([0, 1], Rotation.from_quat([start, goal]))
        assert_same(quaternions.turn_towards(start, goal, 0.3), between(0.3))
        degrees = np.degrees((second * first.inv()).magnitude())
        assert_same(quaternions.turn_towards(start, goal, 1, max_degrees=degrees / 4), between(0.25))
        assert_same(quaternions.turn_towards(start, start, 1), first)
