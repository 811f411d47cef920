"""`mmagri anchors`: the clustering methods side by side, a plot, and a config to train or inherit."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from mmengine.config import Config

from mmagri.apis.data import DataSource, choose_source, load_for_job
from mmagri.apis.train import TrainingRequest
from mmagri.data.convert import refuse_inside
from mmagri.engine.anchors import Anchors, asks_for_fitting, build_clustering, seen_box_sizes
from mmagri.engine.config import find_config, job_of, predicts_masks, read_config
from mmagri.engine.resolve import resolve_model
from mmagri.errors import InputError
from mmagri.files import atomic_folder
from mmagri.geometry.anchors import METHODS, Fit, TooFewBoxes, measure_fit
from mmagri.jobs import job_class
from mmagri.models.task_modules.anchor_clustering import GIoUAnchorClustering

CONFIG_FILE = "anchors.py"
PLOT_FILE = "anchors.png"


@dataclass(frozen=True)
class Candidate:
    title: str
    value: list[Any]
    """For the anchor generator's `base_sizes` or `ratios`."""
    sizes_wh: np.ndarray
    fit: Fit


@dataclass(frozen=True)
class Comparison:
    key: str
    box_sizes_wh: np.ndarray
    candidates: dict[str, Candidate]
    """By distance, after the config's own under "config". A clustering of the user's is "custom"."""
    chosen: Candidate


def compare_anchors(
    request: TrainingRequest, out: Path, distance: str | None, seed: int | None
) -> Comparison:
    """Cluster the training boxes by every method, and write a plot and a config.

    The config gets the anchors of its own `fit_anchors`, in which `distance` and `seed` replace the settings.
    """
    config = read_config(request.config)
    anchors, source = Anchors.of(config), choose_source(request.data, request.layout, config)
    given = {key: value for key, value in (("distance", distance), ("seed", seed)) if value is not None}
    chosen = build_clustering(config, **given)
    clusterings = {name: GIoUAnchorClustering(name, getattr(chosen, "seed", 0)) for name in METHODS}
    chosen_name = chosen.distance if type(chosen) is GIoUAnchorClustering else "custom"
    clusterings[chosen_name] = chosen
    titles = {name: method.title for name, method in METHODS.items()}
    titles |= {"config": "the config's own", "custom": type(chosen).__name__}
    refuse_inside(out, source.root)
    with atomic_folder(out) as folder:
        sizes = _training_box_sizes(config, source, request)
        try:
            values = {name: anchors.fitted(sizes, clustering) for name, clustering in clusterings.items()}
        except TooFewBoxes as error:
            raise InputError(f"{source.root} has too few labels: {error}. Label more photos.") from error
        candidates = {}
        for name, value in {"config": anchors.value, **values}.items():
            sizes_wh = anchors.sizes_wh(value)
            candidates[name] = Candidate(titles[name], value, sizes_wh, measure_fit(sizes, sizes_wh))
        comparison = Comparison(anchors.key, sizes, candidates, candidates[chosen_name])
        _plot(comparison).savefig(folder / PLOT_FILE)
        text = _config_text(request.config, config, anchors, comparison.chosen)
        (folder / CONFIG_FILE).write_text(text, encoding="utf-8")
    return comparison


def _training_box_sizes(config: Config, source: DataSource, request: TrainingRequest) -> np.ndarray:
    job, need_masks = job_class(job_of(config)[0]), predicts_masks(config)
    try:
        data, *_ = load_for_job(source, job, request.class_map, request.roles, need_masks)
    except InputError:
        if request.roles:
            raise
        # Roles only leave classes out, so classes that the job does not know can still be clustered.
        data, *_ = load_for_job(source, job_class(None), request.class_map, (), need_masks)
    resolve_model(config, len(data.classes), [sample.size_wh for sample in data.splits["train"]])
    return seen_box_sizes(config, data.splits["train"])


def _config_text(name: str, config: Config, anchors: Anchors, chosen: Candidate) -> str:
    """It inherits the whole config, since MMEngine refuses two bases that both set `model`."""
    shipped = name.startswith(("mmagri::", "mmdet::"))
    base = name if shipped else str(find_config(name).resolve())
    lines = [
        f"# By `mmagri anchors` ({chosen.title}), for photos scaled to fit "
        f"{config.preparation.long_side}x{config.preparation.short_side}.",
        f"_base_ = [{base!a}]",
        "",
        f"model = dict({anchors.head}=dict(anchor_generator=dict({anchors.key}={chosen.value})))",
        *(["fit_anchors = None"] if asks_for_fitting(config) else []),
    ]
    return "\n".join([*lines, ""])


def _plot(comparison: Comparison) -> Figure:
    """A panel for each candidate, with every box in the colour of its nearest anchor."""
    figure, boxes = Figure(figsize=(10, 10), layout="constrained"), comparison.box_sizes_wh
    panels = figure.subplots(math.ceil(len(comparison.candidates) / 2), 2, sharex=True, sharey=True).flat
    for axes, (name, candidate) in zip(panels, comparison.candidates.items(), strict=False):
        nearest = METHODS.get(name, METHODS["iou"]).distance(boxes, candidate.sizes_wh).argmin(axis=1)
        axes.scatter(*boxes.T, c=nearest % 10, cmap="tab10", vmin=0, vmax=9, s=8, alpha=0.6, linewidths=0)
        axes.scatter(*candidate.sizes_wh.T, c="black", marker="x")
        axes.set(xscale="log", yscale="log", xlabel="width, px", ylabel="height, px")
        axes.set_title(f"{candidate.title}: mean best IoU {candidate.fit.mean_best_iou:.3f}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
    return figure
