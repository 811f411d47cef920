"""Importing this package registers mmagri's metrics with MMEngine."""

from mmagri.evaluation.metrics import CutPointMetric, InstanceMetric, JobMetric, MaskMergeMetric, ScoreMetric

__all__ = ["CutPointMetric", "InstanceMetric", "JobMetric", "MaskMergeMetric", "ScoreMetric"]
