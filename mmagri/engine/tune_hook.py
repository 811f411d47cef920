"""The second stage of a guided model's training, in which the transformer learns too."""

from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.registry import HOOKS, TRANSFORMS

from mmagri.datasets.guided import GuidedView
from mmagri.engine.checkpoint import Checkpoint, Tensors, read_checkpoint, write_checkpoint
from mmagri.engine.processes import from_first
from mmagri.engine.schedule import trapezoid
from mmagri.errors import InputError

FIRST_STAGE_FILE = "logs/first_stage.pth"
RISE, FALL = 0.04, 0.7


@HOOKS.register_module()
class TuneHook(Hook):
    """From the share `start` of the run, views come from `view`, and pass through the transformer itself.

    The learning rates rise and fall in each stage, in the second to `lr_share` of their first peak. The run
    ends with weights that lie `tuned_share` of the way from the first stage's to the second's. They find more
    than either, as the two models' mean prediction does (Wortsman et al. 2022).
    """

    priority = "HIGH"  # before GuideHook, which has nothing to encode once the views are free

    def __init__(
        self, view: dict[str, Any], start: float = 0.6, lr_share: float = 0.3, tuned_share: float = 0.5
    ) -> None:
        if not 0 <= start <= 1:
            raise ValueError(f"TuneHook's `start` is a share of the run, from 0 to 1, and not {start}")
        self.view = TRANSFORMS.build(view)
        self.start, self.lr_share, self.tuned_share = start, lr_share, tuned_share
        self._first_stage: Tensors | None = None

    def before_train(self, runner: Any) -> None:
        if runner.param_schedulers:
            raise InputError("TuneHook sets the learning rates itself. Set param_scheduler=None.")
        self._path = Path(runner.work_dir) / FIRST_STAGE_FILE
        self._peak_rates = [group["lr"] for group in runner.optim_wrapper.param_groups]
        if runner.train_loop.state.progress < self.start:
            return
        if runner.iter and from_first(self._path.exists):
            self._first_stage = from_first(lambda: read_checkpoint(self._path).weights)
        self._begin_tuning(runner)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        progress = runner.train_loop.state.progress
        if progress < self.start:
            share = trapezoid(progress / self.start, RISE, FALL)
        else:
            share = self.lr_share * trapezoid((progress - self.start) / (1 - self.start), RISE, FALL)
            if self._first_stage is None:
                self._begin_tuning(runner)
        for group, peak in zip(runner.optim_wrapper.param_groups, self._peak_rates, strict=True):
            group["lr"] = share * peak

    @torch.no_grad()
    def after_train_epoch(self, runner: Any) -> None:
        if runner.train_loop.state.progress < 1 or self._first_stage is None:
            return
        for name, weight in runner.model.state_dict().items():
            if weight.is_floating_point():
                weight.lerp_(self._first_stage[name].to(weight), 1 - self.tuned_share)

    def after_train(self, runner: Any) -> None:
        self._path.unlink(missing_ok=True)

    def _begin_tuning(self, runner: Any) -> None:
        if self._first_stage is None:
            self._first_stage = {name: weight.clone() for name, weight in runner.model.state_dict().items()}
            if is_main_process():  # for a resumed run
                write_checkpoint(self._path, Checkpoint(runner.card, self._first_stage))
        pipeline = runner.train_dataloader.dataset.pipeline
        pipeline.transforms = [self.view if isinstance(x, GuidedView) else x for x in pipeline.transforms]
        runner.train_loop.restart_loader()
