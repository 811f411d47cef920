"""Turning a model's raw scores into chances of being right, by Platt scaling."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from mmagri.card import UNCALIBRATED, ScoreCalibration, score_logit

Scores = Sequence[float] | np.ndarray

_LEAST_SLOPE = 0.1
"""So that a better raw score is always a better chance."""
_PRIOR_WEIGHTS = (0.5, 0.1)
"""How strongly a fit is held to `UNCALIBRATED`, which matters only with a handful of examples."""


def fit_calibration(right_scores: Scores, wrong_scores: Scores) -> ScoreCalibration:
    """Fit a calibration to the raw scores of what was right and wrong on photos that were not trained on."""
    rights, wrongs = len(right_scores), len(wrong_scores)
    if not rights + wrongs:
        return UNCALIBRATED
    logits = score_logit(np.array([*right_scores, *wrong_scores]))
    # Platt's softened outcomes: a few right cuts in a row do not prove that none is ever wrong.
    outcomes = np.repeat([(rights + 1) / (rights + 2), 1 / (wrongs + 2)], [rights, wrongs])
    return fit_logistic(logits, outcomes, UNCALIBRATED, _PRIOR_WEIGHTS, _LEAST_SLOPE)


def fit_logistic(
    inputs: np.ndarray,
    outcomes: np.ndarray,
    prior: tuple[float, float],
    prior_weights: tuple[float, float],
    least_slope: float | None = None,
) -> tuple[float, float]:
    """Return the slope and the intercept that best give the logits of `outcomes` (0 to 1) from `inputs`.

    Each is held to its `prior` by a quadratic cost with its weight.
    """

    def cost(line: np.ndarray) -> float:
        fitted = line[0] * inputs + line[1]
        likelihood = outcomes @ log_expit(fitted) + (1 - outcomes) @ log_expit(-fitted)
        return np.dot(prior_weights, (line - prior) ** 2) - likelihood

    slope, intercept = minimize(cost, prior, bounds=[(least_slope, None), (None, None)]).x
    return round(float(slope), 4), round(float(intercept), 4)
