import numpy as np
import pytest

from mmagri.results import Target
from mmagri.scoring.calibration import UNCALIBRATED, calibrated, fit_calibration
from mmagri.scoring.cut_matches import CutMatches, Place, choose_operating_point


def test_an_overconfident_score_is_brought_back_to_its_true_chance():
    random = np.random.default_rng(0)
    chances = random.uniform(0.05, 0.95, 4000)
    raw = chances**3 / (chances**3 + (1 - chances) ** 3)
    is_right = random.random(len(raw)) < chances
    calibration = fit_calibration(raw[is_right], raw[~is_right])
    assert [calibrated(score, calibration) for score in raw[:50]] == pytest.approx(chances[:50], abs=0.03)


def test_a_few_examples_prove_little_and_never_turn_the_order_round():
    assert fit_calibration([], []) == UNCALIBRATED
    assert calibrated(0.99, fit_calibration([0.99] * 3, [])) < 0.9
    backwards = fit_calibration([0.1] * 20, [0.9] * 20)
    assert calibrated(0.1, backwards) < calibrated(0.9, backwards)


@pytest.mark.parametrize(
    ("right", "false", "harmful", "min_precision", "kept"),
    [
        ([0.9, 0.8, 0.6, 0.5], [0.7], [], 0.0, 5),
        ([0.9, 0.8, 0.6, 0.5], [], [0.7], 0.0, 2),
        ([0.9, 0.8, 0.6, 0.5], [0.85], [], 0.79, 3),
        ([0.8], [], [0.9], 0.0, 0),
        ([], [0.2, 0.3], [], 0.0, 0),
        ([0.9] * 300, [], [0.95], 0.0, 301),
    ],
)
def test_the_operating_point_puts_harm_first_and_precision_second(right, false, harmful, min_precision, kept):
    def cut(score):
        return Target("cut", 0, (0, 0), score=score)

    places = [Place((0, 0), cut(score)) for score in right] + [Place((0, 0))] * 4
    matches = CutMatches(places, list(map(cut, false)), [(cut(score), "main_stem") for score in harmful])
    threshold = choose_operating_point([matches], min_precision)
    assert sum(score >= threshold for score in right + false + harmful) == kept
