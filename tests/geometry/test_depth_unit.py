"""Depth in a unit that nobody stated gives the true `xyz` or none."""

import numpy as np
import pytest

from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry.depth_view import UNIT_IN_DOUBT
from tests.solids import CAMERA, ball, finder, plant, truss, view

BGR = np.random.default_rng(0).integers(0, 255, (240, 320, 3), np.uint8)


def scene(job, random):
    """Instances and depth in metres, from a close-up at 0.12 m to an arm's length. Sizes are real ones."""
    nearness = random.choice([0.3, 0.6, 1, 1.8])
    if job == "pruning":
        instances, depth_m = plant(0.4, radius=max(random.uniform(0.002, 0.005) / nearness, 0.003))
    elif job == "picking":
        instances, depth_m = truss()
        nearness = max(nearness, 0.6)
    else:
        nearness = max(nearness, 0.7)
        instances, depth_m = view(("ripe", ball((0, 0, 0.5), random.uniform(0.02, 0.04) / nearness)))
    return instances, depth_m * nearness


def placed(model, depth, depth_scale=None):
    targets = model.predict(Capture.from_raw(BGR, depth, None, CAMERA, depth_scale)).targets
    return [target.xyz for target in targets if target.xyz], {target.no_xyz for target in targets}


@pytest.mark.filterwarnings("ignore:Read as millimetres")
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("job", ["pruning", "picking", "fruit"])
def test_only_the_true_unit_places_targets(job, seed):
    instances, depth_m = scene(job, np.random.default_rng(seed))
    model = finder(job, instances, **({} if job == "fruit" else {"max_depth_m": None}))
    truth, _ = placed(model, depth_m, 1)
    assert truth
    for unit_m, dtype in [(0.001, "u2"), (1, "f4"), (0.00025, "u2"), (0.0001, "u2"), (0.01, "f4")]:
        depth = (depth_m / unit_m + 0.5 * (dtype == "u2")).astype(dtype)
        np.testing.assert_allclose(placed(model, depth, unit_m)[0], truth, atol=0.002)
        try:
            points, _ = placed(model, depth)
        except InputError:
            points = []
        np.testing.assert_allclose(points, truth if unit_m in (0.001, 1) else [], atol=0.002)


@pytest.mark.parametrize(("radius", "reason"), [(0.004, None), (0.012, UNIT_IN_DOUBT)])
def test_a_far_stalk_is_believed_only_if_it_is_thin(radius, reason):
    instances, depth_m = plant(1.1, radius)
    model = finder("pruning", instances, max_depth_m=None)
    assert placed(model, np.rint(1000 * depth_m).astype(np.uint16))[1] == {reason}


@pytest.mark.parametrize("distance_m", [0.27, 0.4, 0.6])
def test_a_cherry_tomato_in_quarter_millimetres_is_not_taken_for_an_apple(distance_m):
    instances, depth_m = view(("ripe", ball((0, 0, distance_m), 0.013)))
    model, depth = finder("fruit", instances), np.rint(4000 * depth_m).astype(np.uint16)
    assert placed(model, depth) == ([], {UNIT_IN_DOUBT})
    assert placed(model, depth, 0.00025)[0][0][2] == pytest.approx(distance_m, abs=0.005)
