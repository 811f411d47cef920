"""MMEngine metrics, thin over the torch-free scoring that bundles use too."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from mmengine.evaluator import BaseMetric
from mmengine.registry import METRICS

from mmagri.jobs import job_figures
from mmagri.jobs.base import instance_figures
from mmagri.jobs.pruning import cut_figures, merge_figures


class ScoreMetric(BaseMetric):
    """Collects `{"sample", "instances"}` for each photo. The loop puts the card in `dataset_meta["card"]`."""

    default_prefix = ""
    figures: ClassVar[Callable[..., dict[str, float]]]

    def __init__(self) -> None:
        # "gpu" gathers through the process group, on CPUs too. "cpu" needs a folder that all machines share.
        super().__init__(collect_device="gpu")

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results.extend(data_samples)

    def compute_metrics(self, results: list[dict[str, Any]]) -> dict[str, float]:
        assert self.dataset_meta is not None
        samples, predictions = ([result[key] for result in results] for key in ("sample", "instances"))
        return type(self).figures(samples, predictions, self.dataset_meta["card"])


@METRICS.register_module()
class InstanceMetric(ScoreMetric):
    figures = instance_figures


@METRICS.register_module()
class JobMetric(ScoreMetric):
    figures = job_figures


@METRICS.register_module()
class MaskMergeMetric(ScoreMetric):
    figures = merge_figures


@METRICS.register_module()
class CutPointMetric(ScoreMetric):
    figures = cut_figures
