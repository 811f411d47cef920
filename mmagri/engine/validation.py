"""Validation and testing through the predictor that a robot runs."""

import time
from collections.abc import Sequence
from typing import Any

from mmengine.dataset import DefaultSampler
from mmengine.dist import collect_results_gpu, get_world_size
from mmengine.registry import LOOPS
from mmengine.runner import BaseLoop
from torch.utils.data import DataLoader

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.datasets.labelled import LabelledDataset
from mmagri.engine.networks import TorchNetwork
from mmagri.engine.novelty_fit import fit_novelty
from mmagri.engine.processes import broadcast_buffers, from_first
from mmagri.evaluation.data_samples import data_sample
from mmagri.evaluation.evaluator import ConfigEvaluator
from mmagri.results import Instance
from mmagri.runtime.predictor import Predictor
from mmagri.scoring import build_scorer
from mmagri.scoring.cut_scorer import fit_other_jobs
from mmagri.upstream.data_samples import dataset_meta

SCORING_SECONDS_PER_PHOTO = 0.1


class _PredictorLoop(BaseLoop):
    """Predicts one photo at a time, and hands the config's metrics and hooks upstream's data samples.

    After a run, the first process has the `predictions` for all the `samples`.
    """

    stage: str
    dataloader: DataLoader
    samples: Sequence[Sample]
    predictions: list[list[Instance]]

    def __init__(self, runner: Any, dataloader: Any, evaluator: Any) -> None:
        super().__init__(runner, dataloader=None)
        self.use_samples(runner.samples[self.stage])

    def use_samples(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        dataset = LabelledDataset(samples, metainfo={"classes": self.runner.card.classes})
        sampler = DefaultSampler(dataset, shuffle=False, seed=0)
        self.dataloader = DataLoader(dataset, batch_size=None, sampler=sampler, collate_fn=dict)
        origins = self.runner.origins
        ids = [origins[sample.name].image_id if sample.name in origins else None for sample in samples]
        self._image_ids = ids if None not in ids and len(set(ids)) == len(ids) else None

    def predictor(self) -> Predictor:
        self.runner.model.eval()
        return Predictor(self.runner.card, TorchNetwork(self.runner.model, self.runner.card.output))

    def run(self) -> dict[str, float]:
        runner, predictor = self.runner, self.predictor()
        evaluator = self._build_evaluator()
        runner.visualizer.dataset_meta = dataset_meta(runner.card)
        # Full-size masks are large, so they are made only where something may read them.
        packages = {type(hook).__module__.partition(".")[0] for hook in runner.hooks}
        needs_data_samples = not (evaluator.is_empty and packages <= {"mmagri", "mmengine"})
        runner.call_hook(f"before_{self.stage}")
        runner.call_hook(f"before_{self.stage}_epoch")
        if self.stage == "val":
            fit_novelty(runner.model, runner.samples["train"], runner.card.preparation)
        broadcast_buffers(runner.model)
        predictions = []
        for index, batch in enumerate(self.dataloader):
            runner.call_hook(f"before_{self.stage}_iter", batch_idx=index, data_batch=batch)
            predictions.append(predictor.find_in_sample(batch["sample"]))
            outputs = []
            if needs_data_samples:
                outputs.append(self._data_sample(batch["img_id"], predictions[-1]))
                evaluator.process(outputs[0], batch)
            runner.call_hook(f"after_{self.stage}_iter", batch_idx=index, data_batch=batch, outputs=outputs)
        self.predictions = collect_results_gpu(predictions, len(self.samples)) or []
        if self.stage == "val":
            runner.card = from_first(lambda: self._fit_card(predictor))
        metrics = evaluator.evaluate(len(self.samples))
        runner.call_hook(f"after_{self.stage}_epoch", metrics=metrics)
        runner.call_hook(f"after_{self.stage}")
        return metrics

    def _fit_card(self, predictor: Predictor) -> ModelCard:
        card = build_scorer(predictor.card).fit(self.samples, self.predictions)
        return fit_other_jobs(card, self.runner.cfg.get("other_jobs") or (), self.samples, self.predictions)

    def _build_evaluator(self) -> ConfigEvaluator:
        return ConfigEvaluator(self.runner, f"{self.stage}_evaluator", self.runner.card, self._image_ids)

    def _data_sample(self, index: int, found: list[Instance]) -> Any:
        image_id = self._image_ids[index] if self._image_ids else index
        return data_sample(self.samples[index], found, self.runner.card, image_id)


@LOOPS.register_module()
class PredictorValLoop(_PredictorLoop):
    """Also chooses the thresholds and calibrates the scores, which the next checkpoint stores."""

    stage = "val"

    def dry_run(self) -> float:
        """Evaluate one photo, so that a fault shows before the training. Returns the seconds for each."""
        predictor, evaluator = self.predictor(), self._build_evaluator()
        found = predictor.find_in_sample(self.samples[0])  # the first call is slow, by seconds on a GPU
        if not evaluator.is_empty:
            evaluator.process(self._data_sample(0, found), self.dataloader.dataset[0])
            evaluator.evaluate(1)
        began = time.monotonic()
        predictor.find_in_sample(self.samples[0])
        return (time.monotonic() - began) / get_world_size() + SCORING_SECONDS_PER_PHOTO


@LOOPS.register_module()
class PredictorTestLoop(_PredictorLoop):
    stage = "test"

    def predictor(self) -> Predictor:
        """The caller's own, which may have a stem model too."""
        return self.runner.predictor
