import numpy as np
import pytest

from mmagri.data.capture import Capture
from mmagri.labelling.clustering import DEFAULT, FEATURES, Features, Settings

GREY = np.full((60, 80, 3), 120, np.uint8)
ROWS, COLUMNS = np.indices((60, 80))
LEFT, TOP = COLUMNS < 40, ROWS < 30


def clusters_of(capture, k=2, **weights):
    return Features(capture).cluster(Settings(k, tuple(weights.get(name, 0) for name in FEATURES)))


def agreement(clusters, half):
    return max((clusters == half).mean(), (clusters != half).mean())


@pytest.mark.parametrize("unit", [1, 1000])
def test_the_weights_decide_and_the_units_do_not(unit):
    depth = np.where(LEFT, 0.5, 0.52).astype(np.float32) * unit
    capture = Capture(GREY, depth, np.where(TOP, 100, 60000).astype(np.uint16))
    assert agreement(clusters_of(capture, depth=3, ir=1), LEFT) == 1
    assert agreement(clusters_of(capture, depth=1, ir=3), TOP) == 1


def test_a_hole_in_the_depth_is_judged_by_its_colour():
    depth = np.where(LEFT, 0.5, 2).astype(np.float32)
    depth[10:50, 10:30] = depth[10:50, 50:70] = np.nan
    bgr = np.where(LEFT[..., None], (0, 0, 200), GREY).astype(np.uint8)
    assert agreement(clusters_of(Capture(bgr, depth), red=0.25, depth=5), LEFT) == 1


def test_chroma_sees_through_shade():
    bgr = (np.where(LEFT[..., None], (40, 60, 220), (60, 200, 80)) * np.where(TOP, 1, 0.4)[..., None]).astype(
        np.uint8
    )
    assert agreement(clusters_of(Capture(bgr), chroma=1), LEFT) > 0.98
    assert agreement(clusters_of(Capture(bgr), blue=1), TOP) > 0.98


def test_position_alone_gives_equal_strips():
    borders = np.flatnonzero(np.diff(clusters_of(Capture(GREY), k=4, x=1)[0]))
    widths = np.diff([-1, *borders, 79])
    # A column midway between two centres may go to either, so neighbours can settle 2 px apart.
    assert (len(widths), np.abs(np.diff(widths)).max() <= 2) == (4, True)


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (1500, 2000)])
def test_any_size_works_even_without_readings_or_weights(shape):
    features = Features(Capture(np.zeros((*shape, 3), np.uint8), np.full(shape, np.nan, np.float32)))
    assert features.cluster(DEFAULT).shape == shape
    assert not features.cluster(Settings(5, (0,) * 8)).any()
