import numpy as np
import pytest

from mmagri.card import UNCALIBRATED, calibrated
from mmagri.scoring.calibration import fit_calibration
from mmagri.scoring.operating_point import fit_operating_point
from mmagri.scoring.outcomes import HARMFUL, RIGHT, WRONG, Outcomes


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


def drawn_cuts(count, harmful_share, seed=0):
    """Cuts whose scores are their true chances, spread evenly from 0 to 1."""
    random = np.random.default_rng(seed)
    scores = random.random(count)
    wrong = np.where(random.random(count) < harmful_share, HARMFUL, WRONG)
    outcomes = np.where(random.random(count) < scores, RIGHT, wrong)
    return Outcomes(list(zip(scores.tolist(), outcomes.tolist(), strict=True)), actual=count // 2)


@pytest.mark.parametrize(
    ("harmful_share", "min_precision", "max_harm", "expected"),
    # Above a threshold t, the precision is (1 + t) / 2. With no limit, F1 is best at (3 - 5 ** 0.5) / 2.
    [(0.0, 0.9, 0.01, 0.8), (0.2, 0.9, 0.01, 0.9), (0.2, 0.8, 0.05, 0.6), (0.2, 0.0, 1.0, 0.38)],
)
def test_the_threshold_keeps_the_expected_precision_and_harm(
    harmful_share, min_precision, max_harm, expected
):
    _, threshold = fit_operating_point(drawn_cuts(6000, harmful_share), min_precision, max_harm)
    assert threshold == pytest.approx(expected, abs=0.03)


def test_one_unlucky_cut_at_the_top_does_not_silence_the_model():
    right = [(score, RIGHT) for score in np.linspace(0.4, 0.95, 60)]
    wrong = [(score, WRONG) for score in np.linspace(0.05, 0.45, 60)]
    calibration, threshold = fit_operating_point(Outcomes([*right, *wrong, (0.96, HARMFUL)], 60), 0.9, 0.01)
    assert sum(calibrated(score, calibration) >= threshold for score, _ in right) >= 15


@pytest.mark.parametrize("scored", [[], [(0.99, WRONG)], [(0.9, RIGHT), (0.9, HARMFUL)] * 20])
def test_no_cut_passes_where_nothing_shows_that_cuts_are_safe(scored):
    assert fit_operating_point(Outcomes(scored, 20), 0.9, 0.01)[1] == 1


def test_ranked_cuts_give_the_average_precision_and_the_success_at_a_precision():
    cuts = Outcomes([(0.9, RIGHT), (0.8, HARMFUL), (0.7, RIGHT), (0.6, RIGHT), (0.5, WRONG)], actual=4)
    assert cuts.average_precision() == pytest.approx((1 + 0.75 + 0.75) / 4)
    assert (cuts.success_at(0.9), cuts.success_at(0.75)) == (0.25, 0.75)
    assert Outcomes([(0.5, RIGHT), (0.5, WRONG)], actual=1).average_precision() == 0.5
    assert Outcomes([], actual=4).average_precision() == 0
