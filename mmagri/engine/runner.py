"""MMEngine's runner, with mmagri's data, checkpoints and quiet terminal."""

import copy
import logging
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import master_only
from mmengine.logging import MMLogger
from typing_extensions import Self

from mmagri.card import ModelCard
from mmagri.console import say
from mmagri.data.samples import Sample
from mmagri.engine.channels import for_channels
from mmagri.engine.checkpoint import (
    LAST_FILE,
    Checkpoint,
    Tensors,
    read_checkpoint,
    read_weights,
    write_checkpoint,
)
from mmagri.engine.config_data import Origin, train_loader_on
from mmagri.engine.fine_tuning import keep_what_fits, skip_fetching
from mmagri.engine.freeze_hook import PRETRAINED_PARTS, pretrained_parts
from mmagri.engine.loops import TrainingState
from mmagri.engine.networks import TorchNetwork
from mmagri.engine.processes import from_first
from mmagri.engine.restore import load_weights
from mmagri.errors import InputError
from mmagri.files import write_bytes
from mmagri.runtime.predictor import Predictor
from mmagri.upstream.distributed import place_model
from mmagri.upstream.internals import OpenRunner, current_logger, skip_formatting

LOG_FOLDER = "logs"
CONFIG_FILE = "config.py"
_CONFIG_HEADER = "# The resolved config of this run, written by `mmagri train`.\n"


class AgriRunner(OpenRunner):
    optim_wrapper: Any
    card: ModelCard
    started: float
    """`time.monotonic()` when the time budget began."""
    samples: Mapping[str, Sequence[Sample]]
    """The photos of each stage that will run: `train`, `val` or `test`."""
    origins: Mapping[str, Origin]
    """Empty unless the samples came from the config's own datasets."""
    predictor: Predictor
    """What a test runs."""

    @classmethod
    def for_samples(
        cls, config: Config, samples: Mapping[str, Sequence[Sample]], origins: Mapping[str, Origin]
    ) -> Self:
        """Build the runner of a resolved config. The caller then gives it its `card`."""
        config = copy.deepcopy(config)
        # MMEngine keeps loggers, visualisers and scopes by this name for the life of the process.
        config.experiment_name = f"{config.get('experiment_name') or 'mmagri'}_{uuid.uuid4().hex[:8]}"
        if config.get("visualizer"):
            config.visualizer.name = config.experiment_name
        skip_formatting(config)  # the runner prints its config into the logs twice
        with _building(config):
            runner = cls.from_cfg(config)
        runner.samples, runner.origins = samples, origins
        return runner

    @classmethod
    def for_predictor(
        cls, config: Config, predictor: Predictor, samples: Sequence[Sample], origins: Mapping[str, Origin]
    ) -> Self:
        """Build a runner that tests a model which is loaded already."""
        config.model = {"type": "BaseDataPreprocessor"}  # any module will do, until the real one replaces it
        config.data_preprocessor = None
        runner = cls.for_samples(config, {"test": samples}, origins)
        assert isinstance(predictor.network, TorchNetwork)
        runner.model, runner.card, runner.predictor = predictor.network.model, predictor.card, predictor
        return runner

    def train(self) -> Any:
        # Upstream builds these as it goes; built first, a mistake in the config is told from a fault.
        with _building(self.cfg):
            metainfo = {"classes": self.card.classes, "roles": dict(self.card.roles)}
            self.use_train_dataloader(
                train_loader_on(self.cfg, self.samples["train"], self.origins, metainfo)
            )
            _ = self.train_loop, self.val_loop  # reading a loop builds it
            self.optim_wrapper = self.build_optim_wrapper(self.optim_wrapper)
        return super().train()

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with _building(self.cfg):
            return super().build_param_scheduler(scheduler)

    def build_logger(
        self, log_level: int | str = "INFO", log_file: str | None = None, **kwargs: Any
    ) -> MMLogger:
        self.move_logs(Path(self.work_dir) / LOG_FOLDER / self.timestamp)
        logger = super().build_logger(log_level, log_file, **kwargs)
        logger.handlers = [handler for handler in logger.handlers if isinstance(handler, logging.FileHandler)]
        return logger

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        """The model stays bare for hooks and checkpoints. The training loop wraps it for its steps."""
        return place_model(model, self.cfg.get("sync_bn"))

    def dump_config(self) -> None:
        """Upstream writes the config's own name into the work folder, which can replace the user's file."""

    @cached_property
    def config_path(self) -> Path:
        """Where the resolved config goes: beside best.pth, unless a file of the user's has that name."""
        path = Path(self.work_dir) / CONFIG_FILE
        if path.exists():
            is_ours = path.read_bytes().startswith(_CONFIG_HEADER.encode())
            if not is_ours or path.samefile(self.cfg.filename):
                say(f"{path} is left as it is. The resolved config goes into {self.log_dir}.")
                return Path(self.log_dir) / CONFIG_FILE
        return path

    @master_only
    def _write_config(self) -> None:
        config = Config(self.cfg.to_dict())
        for key in ("experiment_name", "launcher"):
            config.pop(key, None)
        if config.resume:
            config.resume, config.load_from = False, None
        write_bytes(self.config_path, (_CONFIG_HEADER + config.pretty_text).encode(errors="backslashreplace"))

    def init_weights(self) -> None:
        if self.cfg.resume:
            return
        if self.cfg.load_from:
            skip_fetching(self.model, from_first(lambda: read_weights(Path(self.cfg.load_from))))
        super().init_weights()
        self.card.config[PRETRAINED_PARTS] = pretrained_parts(self.model)

    def load_or_resume(self) -> None:
        if self.cfg.load_from:
            (self._continue_from if self.cfg.resume else self._start_from)(Path(self.cfg.load_from))
        if self.cfg.train_cfg is not None:
            self._write_config()

    def _start_from(self, path: Path) -> None:
        stored = for_channels(
            from_first(lambda: read_weights(path)), self.model, self.card.preparation.channels
        )
        kept = keep_what_fits(self.model, self.card.classes, stored, path)
        self.card.config[PRETRAINED_PARTS] = pretrained_parts(self.model, kept)

    def _continue_from(self, path: Path) -> None:
        checkpoint = from_first(lambda: read_checkpoint(path))
        if checkpoint.training is None:
            raise InputError(f"{path} holds weights only. Resume from the run's {LAST_FILE}.")
        if checkpoint.card.classes != self.card.classes:
            raise InputError(
                f"{path} was trained on {', '.join(checkpoint.card.classes)}, and the data now has "
                f"{', '.join(self.card.classes)}. Resume with the same data and class options."
            )
        load_weights(self.model, checkpoint.weights, path)
        self.card.config[PRETRAINED_PARTS] = checkpoint.card.config.get(PRETRAINED_PARTS, [])
        optimiser = self.optim_wrapper.optimizer
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in checkpoint.optimiser.items():
            index, _, name = key.partition(".")
            moments.setdefault(int(index), {})[name] = tensor
        # The learning rates are not stored: they follow from the config and the progress.
        optimiser.load_state_dict({"state": moments, "param_groups": optimiser.state_dict()["param_groups"]})
        # Fused optimisers walk a parameter and its moments in memory order, so the layouts must match.
        for parameter, state in optimiser.state.items():
            for name, tensor in state.items():
                if tensor.shape == parameter.shape:
                    state[name] = torch.empty_like(parameter).copy_(tensor)
        state = TrainingState(**checkpoint.training)
        state.lengthen(self.train_loop.max_iters)
        state.budget_minutes = self.train_loop.state.budget_minutes or state.budget_minutes
        if state.progress < 1 and state.budget_minutes and 60 * state.budget_minutes <= state.seconds:
            raise InputError(
                f"{path} has used {state.seconds / 60:.1f} minutes already. --minutes is the time of the "
                "whole run, so give more than that."
            )
        self.train_loop.state = state
        if state.progress < 1:
            say(f"Resuming at step {state.step}, {state.progress:.0%} of the schedule.")
        else:
            say(
                "This run is finished. To train on, raise train_cfg.max_epochs or max_iters, or start a new "
                f"run with --from {path}"
            )

    @master_only
    def save_last(self) -> None:
        self._save(Path(self.work_dir) / LAST_FILE, self.model.state_dict(), self.iter)

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: object = None,
        save_optimizer: bool = True,
        meta: Mapping[str, int] | None = None,
        **unused: object,
    ) -> None:
        """What upstream's `CheckpointHook` calls. The file is in mmagri's format."""
        content = {"state_dict": self.model.state_dict()}
        self.call_hook("before_save_checkpoint", checkpoint=content)  # an EMAHook puts its average in
        step = (meta or {}).get("iter", self.iter)
        self._save(Path(out_dir, filename), content["state_dict"], step if save_optimizer else None)

    def _save(self, path: Path, weights: Tensors, step: int | None) -> None:
        """With a `step`, the file can be resumed."""
        # A step can spoil the weights while its own loss is still finite.
        if not all(weight.isfinite().all() for weight in self.model.parameters()):
            raise self.train_loop.divergence("The weights are no longer numbers")
        checkpoint = Checkpoint(self.card, weights)
        if step is not None:
            moments = {
                f"{index}.{name}": torch.as_tensor(value)
                for index, state in self.optim_wrapper.optimizer.state_dict()["state"].items()
                for name, value in state.items()
                if value is not None
            }
            training = asdict(self.train_loop.state) | {"step": step}
            checkpoint = replace(checkpoint, training=training, optimiser=moments)
        write_checkpoint(path, checkpoint)

    def hook_of(self, kind: type) -> Any:
        return next(hook for hook in self.hooks if isinstance(hook, kind))


@contextmanager
def _building(config: Config) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AssertionError) as error:
        raise InputError(f"{config.filename}, with its options, cannot be built: {error}") from error


@contextmanager
def warnings_to_log() -> Iterator[None]:
    """Upstream's warnings go to the run's log file, and not to the terminal."""

    def log(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        logger = current_logger()
        if logger and all(isinstance(handler, logging.FileHandler) for handler in logger.handlers):
            logger.warning(f"{category.__name__}: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = log
        yield
