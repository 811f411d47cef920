"""`mmagri train` and `tools/train.py`."""

import ctypes
import platform
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import is_main_process

from mmagri.apis.data import (
    DataFolder,
    Split,
    choose_source,
    load_for_job,
    load_like,
    provenance_of,
    with_plain_boxes,
)
from mmagri.apis.sites import join_sites, with_small_sites_repeated
from mmagri.apis.test import Evaluation
from mmagri.card import ModelCard
from mmagri.console import say
from mmagri.data.classes import ClassMap
from mmagri.data.convert import refuse_inside
from mmagri.data.layout import Layout
from mmagri.data.samples import LabelledSet, Sample
from mmagri.data.split import ensure_val
from mmagri.engine.allowed_types import check_stored_model
from mmagri.engine.checkpoint import BEST_FILE, claim_work_folder, read_checkpoint
from mmagri.engine.config import (
    config_for_labels,
    is_semantic,
    job_of,
    learns_boxes_too,
    marks_cuts,
    predicts_masks,
    preparation_of,
    read_config,
)
from mmagri.engine.config_data import ConfigDatasets
from mmagri.engine.networks import output_kind
from mmagri.engine.processes import from_first, process_group
from mmagri.engine.remembered_photos import remember_photos
from mmagri.engine.resolve import for_card, resolve_for_training
from mmagri.engine.run_hooks import ProgressHook, SaveHook
from mmagri.engine.runner import AgriRunner, warnings_to_log
from mmagri.errors import InputError
from mmagri.files import sole_writer
from mmagri.jobs import job_class
from mmagri.results import Result
from mmagri.scoring import build_scorer
from mmagri.scoring.cut_scorer import CutScorer

SPLIT_FILE = "split.json"
LEAST_VAL_PLACES = 50


@dataclass(frozen=True)
class TrainingRequest:
    config: str
    """A job's name or a config."""
    data: Path | None = None
    more_data: Sequence[Path] = ()
    """Further folders to train on, in the classes of the first."""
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
    """Write `best.pth`, `config.py`, `metrics.json` and `report.html`.

    The first process returns the evaluation of `best.pth` on `val`.
    """
    name = config_for_labels(request.config, request.data, request.layout, request.class_map, request.roles)
    config = read_config(name, request.options)
    _apply_flags(config, request)
    with process_group(config, request.launcher), ExitStack() as held:
        return _train(config, request, held)


def _train(config: Config, request: TrainingRequest, held: ExitStack) -> Evaluation | None:
    source = choose_source(request.data, request.layout, config)
    data_folder = source.root if isinstance(source, DataFolder) else None
    folder = from_first(lambda: claim_work_folder(config, request.work_dir, request.resume, data_folder))
    job_name, settings = job_of(config)
    job, need_masks = job_class(job_name), predicts_masks(config)
    if job.needs_masks and not need_masks:
        raise InputError(
            f"{config.filename} gives boxes only, and {job_name} needs a model that gives masks."
        )

    if settings.get("method") == "plant" and not marks_cuts(config):
        raise InputError(
            f"{config.filename} has method='plant', and a model that marks no cut points. Inherit from "
            "mmagri::_base_/models/fieldnet-plant.py, or use method='skeleton'."
        )

    only_masks = need_masks and not learns_boxes_too(config)
    found, class_map, roles, source = from_first(
        lambda: (*load_for_job(source, job, request.class_map, request.roles, only_masks), source)
    )
    sites = [found]
    for root in request.more_data:
        refuse_inside(folder.path, root, option="--work-dir")
        sites.append(from_first(partial(load_like, found, DataFolder(root), class_map, only_masks)))
    if learns_boxes_too(config):
        sites = [with_plain_boxes(site, roles) for site in sites]
    has_own_val = all("val" in site.splits for site in sites)
    if is_main_process():
        held.enter_context(sole_writer(folder.path))
    sites = from_first(partial(_with_val, sites, folder.path))
    data = from_first(lambda: join_sites(sites))
    train_samples, val_samples = data.splits["train"], data.splits["val"]
    config.work_dir, config.resume, config.load_from = str(folder.path), folder.resumes, folder.load_from
    if isinstance(source, ConfigDatasets) and source.background_class:
        config.background_class = source.background_class
    resolve_for_training(config, data, from_folder=data_folder is not None)
    _refuse_other_class_counts(request.options, len(data.classes) + is_semantic(config))

    played = {name: roles.get(name, "no role") for name in data.classes}
    named = [f"{name} ({role})" if roles and role != name else name for name, role in played.items()]
    say(
        f"Training {Path(config.filename).stem} on {get_device()}: {len(train_samples)} photos, "
        f"{len(val_samples)} more for validation. Classes: {', '.join(named)}."
    )
    val_checksums = tuple(sample.checksum() for sample in val_samples)
    _keep_freed_memory()
    with warnings_to_log():
        runner = AgriRunner.for_samples(config, with_small_sites_repeated(data, sites), source.origins)
        runner.started = request.started
        card = ModelCard(
            classes=data.classes,
            output=output_kind(runner.model),
            preparation=preparation_of(config),
            config=for_card(config),
            job=job_name,
            roles=tuple(roles.items()),
            job_settings=settings,
            marks_cuts=marks_cuts(config),
            renames=class_map.renames,
            drops=class_map.drops,
            unused=class_map.unused,
            layout=request.layout.to_stored(source.root) if request.layout else (),
            held_out=() if has_own_val else val_checksums,
            fitted_on=val_checksums,
            photo_size=sorted((sample.size_wh for sample in train_samples), key=max)[len(train_samples) // 2],
        )
        runner.card = replace(card, job_settings=job(card).measure_settings(train_samples) | settings)
        if is_main_process():
            remember_photos(folder.path, val_samples)
        _warn_if_not_loadable(runner)
        _warn_if_val_is_small(runner.card, val_samples)
        try:
            runner.train()
        finally:
            runner.hook_of(ProgressHook).close()
        return _report_best(runner, data) if is_main_process() else None


def _with_val(sites: Sequence[LabelledSet], work_dir: Path) -> list[LabelledSet]:
    """Give each site a `val` of its own, so that the thresholds suit them all."""
    records = [SPLIT_FILE, *(f"split-{number}.json" for number in range(2, len(sites) + 1))]
    return [ensure_val(site, work_dir / record) for site, record in zip(sites, records, strict=True)]


def _apply_flags(config: Config, request: TrainingRequest) -> None:
    """Write the command's own options into the config."""
    if request.minutes is not None:
        config.merge_from_dict({"train_cfg.minutes": request.minutes})
    if "train_cfg.max_epochs" in request.options and "train_cfg.min_iters" not in request.options:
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
        config.visualizer = config.get("visualizer") or {}
        backends = config.visualizer.get("vis_backends") or []
        if not any(backend["type"] == "TensorboardVisBackend" for backend in backends):
            config.visualizer.vis_backends = [*backends, {"type": "TensorboardVisBackend"}]


def _refuse_other_class_counts(options: Mapping[str, Any], count: int) -> None:
    for key, value in options.items():
        if key.endswith(".num_classes") and value != count:
            raise InputError(f"--cfg-options {key}={value}: the data needs {count}. Leave the option out.")


def _warn_if_not_loadable(runner: AgriRunner) -> None:
    try:
        check_stored_model(runner.card.config["model"])
    except InputError:
        say(
            "This model has parts that a checkpoint may not name by itself. To test, predict or export, add "
            f"--config {runner.config_path}"
        )


def _warn_if_val_is_small(card: ModelCard, val: Sequence[Sample]) -> None:
    scorer = build_scorer(card)
    if not isinstance(scorer, CutScorer):
        return
    places = sum(scorer.matcher_for(sample)(Result(sample.size_wh)).actual for sample in val)
    if places < LEAST_VAL_PLACES:
        say(
            f"Note: val has {places} places to cut, and it takes about {LEAST_VAL_PLACES} to tell which cuts "
            "are safe. So the model may give few cuts or none. On real plants, label at least 100 photos "
            "for train and 60 for val."
        )


def _keep_freed_memory() -> None:
    """glibc returns each step's large tensors to the kernel, and faulting them in again slows a CPU run."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**25)


def _report_best(runner: AgriRunner, data: LabelledSet) -> Evaluation:
    work_dir = Path(runner.work_dir)
    best, samples = read_checkpoint(work_dir / BEST_FILE), runner.val_loop.samples
    predictions = runner.hook_of(SaveHook).best_predictions
    if predictions is None:  # the best is from before the run was resumed
        runner.model.load_state_dict(best.weights)
        predictions = runner.val_loop.predictor().find_in_samples(samples)
    split = Split(data.root, "val", samples, provenance_of(data, "val", data))
    history = runner.train_loop.state.history
    evaluation = Evaluation(work_dir / BEST_FILE, best.card, split, predictions, best.metrics, history)
    evaluation.write(work_dir)
    return evaluation
