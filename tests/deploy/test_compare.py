import numpy as np
import pytest

from mmagri.deploy.compare import TOLERANCE, OutputComparison


def problem(expected, actual):
    comparison = OutputComparison(TOLERANCE)
    comparison.add(expected, actual)
    return comparison.problem


@pytest.mark.parametrize(
    ("name", "expected", "actual", "agrees"),
    [
        ("shape", [-9, 0], [-9, 0.009], True),
        ("shape", [-9, 0], [-9, 0.011], False),
        ("shape", [-9, 0], [-9, np.nan], False),
        ("shape", [0, 0], [0], False),
        ("probabilities", [1, 1e-6], [1, 1.01e-6], True),
        ("probabilities", [1, 1e-6], [1, 2e-6], False),
    ],
)
def test_maps_must_be_close_even_where_they_show_nothing(name, expected, actual, agrees):
    assert (problem({name: np.array([expected])}, {name: np.array([actual])}) is None) == agrees


def detections(*rows):
    """Each row is (left side, score, label, the mask's one value)."""
    x, score, label, mask = np.array(rows, float).reshape(-1, 4).T
    dets = np.stack([x, 0 * x, x + 9, 0 * x + 9, score], axis=1)
    return {"dets": dets[None], "labels": label[None], "masks": mask[None, :, None, None] * np.ones((28, 28))}


@pytest.mark.parametrize(
    ("rows", "agrees"),
    [
        ([(10.9, 0.06001, 1, 0.79)], True),
        ([(10, 0.06, 1, 0.8), (50, 0, 0, 0)], True),
        ([(11.1, 0.06, 1, 0.8)], False),
        ([(10, 0.061, 1, 0.8)], False),
        ([(10, np.nan, 1, 0.8)], False),
        ([(10, 0.06, 0, 0.8)], False),
        ([(10, 0.06, 1, 0.7)], False),
        ([(10, 0.06, 1, 0.8), (50, 0.07, 1, 0.8)], False),
        ([], False),
    ],
)
def test_a_weak_detection_must_match_in_box_score_class_and_mask(rows, agrees):
    assert (problem(detections((10, 0.06, 1, 0.8)), detections(*rows)) is None) == agrees


def test_rows_of_one_score_may_be_any_of_those_that_tie():
    first, second = (detections((x, 0.06, 1, 1), (x + 20, 0.06, 1, 1)) for x in (0, 100))
    assert problem(first, second) is None
