"""Importing this package registers mmagri's metrics with MMEngine."""

from mmagri.evaluation.metrics import CutPointMetric, InstanceMetric, MaskMergeMetric, ScoreMetric

__all__ = ["CutPointMetric", "InstanceMetric", "MaskMergeMetric", "ScoreMetric"]
