"""MMEngine metrics, thin over the torch-free scoring that bundles use too."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from mmengine.evaluator import BaseMetric
from mmengine.registry import METRICS

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.jobs import build_job
from mmagri.jobs.base import Predictions, instance_metrics
from mmagri.jobs.pruning import Pruning


class ScoreMetric(BaseMetric):
    """Collects `{"sample", "instances"}` for each photo. The loop puts the card in `dataset_meta["card"]`."""

    default_prefix = ""

    def __init__(self) -> None:
        # "gpu" gathers through the process group, on CPUs too. "cpu" needs a folder that all machines share.
        super().__init__(collect_device="gpu")

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results.extend(data_samples)

    def compute_metrics(self, results: list[dict[str, Any]]) -> dict[str, float]:
        assert self.dataset_meta is not None
        samples, predictions = ([result[key] for result in results] for key in ("sample", "instances"))
        return self.score(samples, predictions, self.dataset_meta["card"])

    @abstractmethod
    def score(
        self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard
    ) -> dict[str, float]: ...


@METRICS.register_module()
class InstanceMetric(ScoreMetric):
    def score(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
        return instance_metrics(samples, predictions, card)


@METRICS.register_module()
class JobMetric(ScoreMetric):
    def score(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
        return build_job(card).metrics(samples, predictions)


@METRICS.register_module()
class MaskMergeMetric(ScoreMetric):
    def score(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
        return Pruning(card).merge_metrics(samples, predictions)


@METRICS.register_module()
class CutPointMetric(ScoreMetric):
    def score(self, samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
        return Pruning(card).cut_metrics(samples, predictions)
