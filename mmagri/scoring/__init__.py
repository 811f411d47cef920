"""Predictions against labels: metrics, thresholds and calibration. A robot needs none of it."""

from mmagri.scoring import areas, cuts, fruit_accuracy, picks, sprays  # noqa: F401 - they register their scorers
from mmagri.scoring.scorer import Scorer, build_scorer, register_scorer

__all__ = ["Scorer", "build_scorer", "register_scorer"]
