"""Validation and testing through the predictor that a robot runs."""

import time
from dataclasses import replace
from typing import Any

from mmengine.dist import collect_results_gpu
from mmengine.registry import LOOPS
from mmengine.runner import BaseLoop, TestLoop, ValLoop

from mmagri.engine.networks import TorchNetwork
from mmagri.engine.processes import adopt_first_buffers, from_first
from mmagri.results import Instance
from mmagri.runtime.predictor import Predictor

SCORING_SECONDS_PER_PHOTO = 0.1


class _PredictorLoop(BaseLoop):
    """Hands the evaluator and the hooks `[{"sample", "instances"}]` for each photo."""

    stage: str
    evaluator: Any
    predictions: list[list[Instance]]

    def predictor(self) -> Predictor:
        self.runner.model.eval()
        return Predictor(self.runner.card, TorchNetwork(self.runner.model, self.runner.card.output))

    def run(self) -> dict[str, float]:
        runner, predictor = self.runner, self.predictor()
        runner.call_hook(f"before_{self.stage}")
        runner.call_hook(f"before_{self.stage}_epoch")
        adopt_first_buffers(runner.model)
        found, size = [], len(self.dataloader.dataset)
        for index, batch in enumerate(self.dataloader):
            runner.call_hook(f"before_{self.stage}_iter", batch_idx=index, data_batch=batch)
            outputs = [{"sample": x, "instances": predictor.find_in_sample(x)} for x in batch["sample"]]
            found += outputs
            self.evaluator.process(data_samples=outputs, data_batch=batch)
            runner.call_hook(f"after_{self.stage}_iter", batch_idx=index, data_batch=batch, outputs=outputs)
        found = collect_results_gpu(found, size) or []  # all photos, in the first process
        samples, self.predictions = ([output[key] for output in found] for key in ("sample", "instances"))
        if self.stage == "val":
            choose = predictor.job.choose_threshold
            threshold = from_first(lambda: choose(samples, self.predictions))
            runner.card = replace(runner.card, score_threshold=threshold)
        self.evaluator.dataset_meta = {**self.evaluator.dataset_meta, "card": runner.card}
        metrics = self.evaluator.evaluate(size)
        runner.call_hook(f"after_{self.stage}_epoch", metrics=metrics)
        runner.call_hook(f"after_{self.stage}")
        return metrics


@LOOPS.register_module()
class PredictorValLoop(_PredictorLoop, ValLoop):
    """Also chooses the score threshold, which the next checkpoint stores."""

    stage = "val"

    def estimate_seconds(self) -> float:
        """From one photo, with an allowance for scoring. It also shows early that the model can predict."""
        predictor = self.predictor()
        sample = self.dataloader.dataset[0]["sample"]
        predictor.find_in_sample(sample)  # the first call is slow, by seconds on a GPU
        began = time.monotonic()
        predictor.find_in_sample(sample)
        predicting = (time.monotonic() - began) * len(self.dataloader)
        return predicting + SCORING_SECONDS_PER_PHOTO * len(self.dataloader.dataset)


@LOOPS.register_module()
class PredictorTestLoop(_PredictorLoop, TestLoop):
    stage = "test"
