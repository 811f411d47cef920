"""The threshold for cuts, from smooth fits of their chances of being right and of doing harm.

Counting the wrong cuts above each threshold would not do: with a few dozen cuts, one unlucky mistake near the
top silences the model, and one lucky run lets it cut too freely.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from mmagri.card import ScoreCalibration, calibrated, score_logit
from mmagri.results import SCORE_FLOOR
from mmagri.scoring.calibration import fit_calibration, fit_logistic
from mmagri.scoring.counts import ratio
from mmagri.scoring.outcomes import HARMFUL, RIGHT, Outcomes
from mmagri.scoring.thresholds import best_threshold

THRESHOLDS = tuple(step / 200 for step in range(200))
_HARM_PRIOR = (0.0, -1.5)
"""Before any evidence, about one wrong cut in five is harmful, whatever its score."""
_HARM_PRIOR_WEIGHTS = (2.0, 0.25)


def fit_operating_point(
    cuts: Outcomes, min_precision: float, max_harm: float, least_score: float = SCORE_FLOOR
) -> tuple[ScoreCalibration, float]:
    """Return the calibration of some cuts' raw scores, and the threshold on the calibrated ones.

    The threshold has the best expected F1 of those that keep the expected precision at `min_precision` and
    the expected share of harmful cuts under `max_harm`. If none does, it is 1, and no cut passes. Cuts with
    a raw score under `least_score` never pass, so that those many do not decide the curves' shapes.
    """
    cuts = replace(cuts, scored=[cut for cut in cuts.scored if cut[0] >= least_score])
    raw_scores = np.array([score for score, _ in cuts.scored])
    is_right = np.array([outcome == RIGHT for _, outcome in cuts.scored], bool)
    is_harmful = np.array([outcome == HARMFUL for _, outcome in cuts.scored], bool)
    calibration = fit_calibration(*cuts.right_and_wrong_scores())
    right_chances = np.array([calibrated(score, calibration) for score in raw_scores])
    harm_chances = _harm_chances(right_chances, is_right, is_harmful)

    expected_f1: list[float] = []
    for threshold in THRESHOLDS:
        passes = right_chances >= threshold
        count, right, harmful = passes.sum(), right_chances[passes].sum(), harm_chances[passes].sum()
        is_allowed = right >= min_precision * count and harmful <= max_harm * count
        expected_f1.append(ratio(2 * right, count + cuts.actual) if is_allowed else 0.0)
    if not (any(expected_f1) and is_right.any()):
        return calibration, 1.0
    lowest = math.floor(1000 * calibrated(least_score, calibration)) / 1000
    return calibration, max(best_threshold(THRESHOLDS, expected_f1), lowest)


def _harm_chances(right_chances: np.ndarray, is_right: np.ndarray, is_harmful: np.ndarray) -> np.ndarray:
    """Return each cut's chance of being wrong, times the fitted chance that such a wrong cut is harmful."""
    # Above the best-scoring wrong cut, nothing says how that chance goes on, so it stays level.
    highest = right_chances[~is_right].max(initial=0.5)
    logits = score_logit(np.minimum(right_chances, highest))
    slope, intercept = fit_logistic(
        logits[~is_right], is_harmful[~is_right], _HARM_PRIOR, _HARM_PRIOR_WEIGHTS
    )
    return (1 - right_chances) * expit(slope * logits + intercept)
