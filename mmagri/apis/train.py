"""`mmagri train` and `tools/train.py`."""

import ctypes
import platform
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import is_main_process

from mmagri.apis.test import Evaluation, predict_samples, show_problems
from mmagri.card import ModelCard
from mmagri.console import say
from mmagri.data.classes import ClassMap, class_key
from mmagri.data.layout import Layout
from mmagri.data.load import inspect_data, refuse_errors
from mmagri.data.samples import LabelledSet
from mmagri.data.split import ensure_val
from mmagri.engine.allowed_types import check_stored_model
from mmagri.engine.anchors import fit_anchors, restore_anchors
from mmagri.engine.channels import fit_channels
from mmagri.engine.checkpoint import BEST_FILE, read_checkpoint
from mmagri.engine.config import (
    adopt_loops,
    config_for_labels,
    data_root,
    finish,
    fit_model_to_classes,
    fit_size_to_photos,
    job_of,
    override,
    predicts_masks,
    preparation_of,
    read_config,
)
from mmagri.engine.networks import output_kind
from mmagri.engine.processes import from_first, joined
from mmagri.engine.progress import ProgressHook
from mmagri.engine.runner import AgriRunner, warnings_to_log
from mmagri.engine.save_hook import SaveHook
from mmagri.engine.work_folder import claim_work_folder, sole_writer
from mmagri.errors import InputError
from mmagri.jobs import job_class
from mmagri.jobs.base import Job

SPLIT_FILE = "split.json"
# Where a run's files lay is of no use to a model's later users, and not theirs to know.
UNSTORED_KEYS = ("work_dir", "data_root", "load_from", "resume", "experiment_name", "weights_file")


@dataclass(frozen=True)
class TrainingRequest:
    config: str
    """A job's name or a config."""
    data: Path | None = None
    work_dir: Path | None = None
    minutes: float | None = None
    resume: bool | Path = False
    """True continues from the work folder's `last.pth`."""
    class_map: ClassMap = field(default_factory=ClassMap)
    layout: Layout | None = None
    roles: Sequence[str] = ()
    """Each as `CLASS=ROLE`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    amp: bool = False
    auto_scale_lr: bool = False
    tensorboard: bool = False
    launcher: str = "none"
    started: float = field(default_factory=time.monotonic)


def train_model(request: TrainingRequest) -> Evaluation | None:
    """Write `best.pth`, `metrics.json` and `report.html`. The first process returns the best's figures."""
    config = read_config(config_for_labels(request.config, request.data, request.layout))
    # Once now, since options may change the model or the data; and again, to have the last word.
    override(config, request.options)
    with joined(config, request.launcher), ExitStack() as held:
        return _train(config, request, held)


def _train(config: Config, request: TrainingRequest, held: ExitStack) -> Evaluation | None:
    root = request.data or data_root(config)
    folder = from_first(lambda: claim_work_folder(config, request.work_dir, request.resume, root))
    job_name, settings = job_of(config)
    job = job_class(job_name)
    if job.needs_masks and not predicts_masks(config):
        raise InputError(
            f"{config.filename} gives boxes only, and {job_name} needs a model that gives masks."
        )

    need_masks = predicts_masks(config)
    found, class_map, roles = from_first(lambda: load_for_job(root, request, job, need_masks))
    held.enter_context(sole_writer(folder.path))
    data = from_first(lambda: ensure_val(found, folder.path / SPLIT_FILE))
    train_samples, val_samples = data.splits["train"], data.splits["val"]
    _fit_config(config, request, data)
    config.work_dir, config.resume, config.load_from = str(folder.path), folder.resumes, folder.load_from
    fit_channels(config, data)
    if folder.resumes:
        resumed = Path(config.load_from)
        restore_anchors(config, from_first(lambda: read_checkpoint(resumed).card), resumed)
    else:
        fit_anchors(config, train_samples)

    played = {name: roles.get(name, "no role") for name in data.classes}
    named = [f"{name} ({role})" if roles and role != name else name for name, role in played.items()]
    say(
        f"Training {Path(config.filename).stem} on {get_device()}: {len(train_samples)} photos, "
        f"{len(val_samples)} more for validation. Classes: {', '.join(named)}."
    )
    _keep_freed_memory()
    with warnings_to_log():
        runner = AgriRunner.for_samples(config, data.classes, {"train": train_samples, "val": val_samples})
        runner.started = request.started
        card = ModelCard(
            classes=data.classes,
            output=output_kind(runner.model),
            preparation=preparation_of(config),
            config=_without_paths(config.to_dict()),
            job=job_name,
            roles=tuple(roles.items()),
            job_settings=settings,
            renames=class_map.renames,
            drops=class_map.drops,
            unused=class_map.unused,
            held_out=() if "val" in found.splits else tuple(sample.checksum() for sample in val_samples),
        )
        runner.card = replace(card, job_settings=job(card).measure_settings(train_samples) | settings)
        _warn_if_not_loadable(runner, request)
        try:
            runner.train()
        finally:
            runner.hook_of(ProgressHook).close()
        return _report_best(runner, data) if is_main_process() else None


def _fit_config(config: Config, request: TrainingRequest, data: LabelledSet) -> None:
    fit_model_to_classes(config, len(data.classes))
    adopt_loops(config, request.minutes)
    if "train_cfg.max_epochs" in request.options:
        config.train_cfg.pop("min_iters", None)
    if request.amp and get_device() == "cuda":
        config.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
    if request.auto_scale_lr:
        if "base_batch_size" not in config.get("auto_scale_lr", {}):
            raise InputError(f"--auto-scale-lr needs auto_scale_lr.base_batch_size in {config.filename}.")
        config.auto_scale_lr.enable = True
    if request.tensorboard:
        if find_spec("tensorboard") is None:
            raise InputError(
                "--tensorboard needs an extra. In mmagri's checkout: pip install '.[tensorboard]'"
            )
        config.visualizer = config.get("visualizer") or {"type": "mmengine.Visualizer"}
        config.visualizer.vis_backends = [
            *config.visualizer.get("vis_backends", ()),
            {"type": "TensorboardVisBackend"},
        ]
    override(config, request.options)
    fit_size_to_photos(config, [sample.size_wh for sample in data.splits["train"]])
    finish(config)


def _without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_paths(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in UNSTORED_KEYS
    }


def _warn_if_not_loadable(runner: AgriRunner, request: TrainingRequest) -> None:
    is_changed = any(key.startswith("model.") for key in request.options)
    config = Path(runner.log_dir) / "config.py" if is_changed else runner.cfg.filename
    try:
        check_stored_model(runner.card.config["model"])
    except InputError:
        say(
            "This model has parts that a checkpoint may not name by itself. To test, predict or export, add "
            f"--config {config}"
        )


def _keep_freed_memory() -> None:
    """glibc returns each step's large tensors to the kernel, and faulting them in again slows a CPU run."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**25)


def load_for_job(
    root: Path, request: TrainingRequest, job: type[Job], need_masks: bool
) -> tuple[LabelledSet, ClassMap, dict[str, str]]:
    """The data in the classes that the job's model learns, the mapping that gives them, and their roles."""
    class_map = request.class_map
    data = inspect_data(root, class_map, need_masks=need_masks, layout=request.layout)
    try:
        roles = job.assign_roles(data.classes, _parse_roles(request.roles, data.classes))
    except InputError:
        refuse_errors(data)  # damaged labels are the likelier cause
        raise
    if unused := job.unused_classes(data.classes, roles):
        say(f"This model does not learn: {', '.join(unused)}.")
        class_map = replace(class_map, unused=tuple(unused))
        roles = {name: role for name, role in roles.items() if name not in unused}
        data = inspect_data(root, class_map, need_masks=need_masks, layout=request.layout)
    refuse_errors(data)
    show_problems(data)
    if not any(not label.ignore for sample in data.splits.get("train", ()) for label in sample.labels):
        raise InputError(
            f"{root} has no labelled objects in a `train` split. `mmagri check` shows what it has."
        )
    return data, class_map, roles


def _parse_roles(pairs: Sequence[str], classes: Sequence[str]) -> dict[str, str]:
    by_key = {class_key(name): name for name in classes}
    roles = {}
    for pair in pairs:
        name, _, role = pair.rpartition("=")
        if class_key(name) not in by_key:
            raise InputError(
                f"--role {pair}: write CLASS=ROLE, with one of the classes {', '.join(classes)}."
            )
        roles[by_key[class_key(name)]] = role.strip()
    return roles


def _report_best(runner: AgriRunner, data: LabelledSet) -> Evaluation:
    work_dir = Path(runner.work_dir)
    best, samples = read_checkpoint(work_dir / BEST_FILE), data.splits["val"]
    predictions = runner.hook_of(SaveHook).best_predictions
    if predictions is None:  # the best is from before the run was resumed
        runner.model.load_state_dict(best.weights)
        predictions = predict_samples(runner.val_loop.predictor(), samples)
    history = runner.train_loop.state.history
    evaluation = Evaluation(work_dir / BEST_FILE, best.card, data.root, "val", best.metrics, history)
    evaluation.write(work_dir, samples, predictions)
    return evaluation
