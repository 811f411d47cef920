"""`mmagri test` and `tools/test.py`: a model's figures on one split, as `metrics.json` and `report.html`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmagri.apis.load import ModelChoice, set_up_torch
from mmagri.apis.report import Subject, build_report
from mmagri.card import ModelCard
from mmagri.console import say, track
from mmagri.data import load_data
from mmagri.data.classes import ClassMap
from mmagri.data.convert import refuse_inside
from mmagri.data.layout import Layout
from mmagri.data.photos import split_named
from mmagri.data.problems import brief
from mmagri.data.samples import LabelledSet, Sample
from mmagri.errors import InputError
from mmagri.files import write_json
from mmagri.jobs import build_job
from mmagri.jobs.base import Predictions
from mmagri.runtime.predictor import Predictor
from mmagri.visualization.report import write_report
from mmagri.visualization.summary import Provenance

METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Evaluation:
    model: Path
    card: ModelCard
    data: Path
    split: str
    metrics: dict[str, float]
    history: Sequence[dict[str, float]] = ()

    def write(self, out: Path, samples: Sequence[Sample], predictions: Predictions) -> None:
        card, job = self.card, build_job(self.card)
        facts = {
            "model": str(self.model),
            "job": card.job,
            "data": str(self.data),
            "split": self.split,
            "photos": len(samples),
            "score_threshold": card.score_threshold,
            "main_metric": job.main_metric(),
        }
        write_json(out / METRICS_FILE, {**facts, "metrics": self.metrics, "history": list(self.history)})
        subject = Subject(self.model, self.data, self.split, Provenance())
        report = build_report(subject, job, samples, predictions, self.metrics, self.history)
        write_report(out / REPORT_FILE, report)


def evaluate(
    choice: ModelChoice,
    data: Path,
    split: str | None,
    out: Path,
    class_map: ClassMap | None = None,
    options: Mapping[str, Any] | None = None,
    layout: Layout | None = None,
) -> Evaluation:
    """Score a model at its stored threshold. With a config, its hooks and evaluator do the scoring."""
    refuse_inside(out, data)
    model = choice.path
    if choice.config is None or (choice.stem or choice.settings):
        if options:
            raise InputError("--cfg-options needs --config, and goes with neither --stem nor --settings.")
        predictor = choice.load()
        card = predictor.card
        split, samples = choose_split(data, split, card, class_map or ClassMap(), layout)
        predictions = predict_samples(predictor, samples)
        metrics = predictor.job.evaluate(samples, predictions)
    else:
        from mmagri.engine.checkpoint import read_checkpoint
        from mmagri.engine.configured_test import test_with_config

        set_up_torch(model, choice.backend)
        checkpoint = read_checkpoint(model)
        split, samples = choose_split(data, split, checkpoint.card, class_map or ClassMap(), layout)
        card, predictions, metrics = test_with_config(
            choice.config, options or {}, checkpoint, model, samples, out
        )
    evaluation = Evaluation(model, card, data, split, metrics)
    evaluation.write(out, samples, predictions)
    return evaluation


def predict_samples(predictor: Predictor, samples: Sequence[Sample]) -> Predictions:
    return [predictor.find_in_sample(sample) for sample in track(samples)]


def show_problems(data: LabelledSet) -> None:
    for line in brief(data.problems):
        say(line)


def choose_split(
    root: Path, split: str | None, card: ModelCard, extra: ClassMap, layout: Layout | None = None
) -> tuple[str, list[Sample]]:
    class_map = ClassMap((*card.renames, *extra.renames), (*card.drops, *extra.drops), card.unused)
    wanted = [split] if split and not card.held_out else None
    data = load_data(
        root,
        class_map,
        need_masks=card.output != "boxes",
        known_classes=card.classes,
        splits=wanted,
        layout=layout,
    )
    show_problems(data)
    splits, held_out = data.splits, set(card.held_out)
    candidates = splits.get("train", []) if held_out and "val" not in splits else []
    if val := {sample.name: sample for sample in candidates if sample.checksum() in held_out}:
        say(f"The model was trained on this folder. Its `val` is the {len(val)} photos that it held out.")
        splits = splits | {"train": [x for x in candidates if x.name not in val], "val": list(val.values())}
    elif list(splits) == ["train"] and split != "train":
        # Readers call a folder without splits `train`, which would be a wrong name for these photos.
        splits = {split_named(root.resolve().name) or "all": splits["train"]}
    split = split or next((name for name in ("test", "val") if name in splits), next(iter(splits)))
    if split not in splits:
        raise InputError(f"{root} has no split named {split!r}. It has: {', '.join(splits)}.")
    return split, splits[split]
