"""Cross-validate a config's cuts over all the labelled photos of a set, upright and turned by 90 degrees.

    python benchmarks/cross_validate.py DATA OUT --steps 1500 [--config CONFIG] [--pictures]

Photos are sorted by name and dealt to the folds in long runs, which keeps neighbouring shots together. Each
fold is scored with thresholds and calibrations that were fitted on the other folds' predictions. What is
already in OUT is not computed again, so a rule can be changed and scored in a minute.
"""

import argparse
import hashlib
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mmagri.apis.load import ModelChoice
from mmagri.apis.train import TrainingRequest, train_model
from mmagri.card import ModelCard
from mmagri.cli.options import parse_options
from mmagri.data import load_data
from mmagri.data.capture import Capture
from mmagri.data.classes import ClassMap
from mmagri.data.convert import write_coco
from mmagri.data.samples import Label, LabelledSet, Sample
from mmagri.engine.config import config_for_labels, read_config
from mmagri.jobs import build_job
from mmagri.jobs.variants import for_job, with_roles
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.runtime.predictor import Network, Predictor
from mmagri.scoring.cut_matches import CutMatches, summarise_by_width, summarise_matches

FOLDS, RUNS = 3, 9
SPARE_PHOTOS = 2
"""Training needs a `val`. These come from a fold's own training photos, and what they choose is not used."""

Scored = list[tuple[Sample, list[Instance]]]


def train(data: LabelledSet, samples: list[Sample], folder: Path, arguments: argparse.Namespace) -> None:
    if not (folder / "data").exists():
        write_coco(replace(data, splits={"train": samples, "val": samples[:SPARE_PHOTOS]}), folder / "data")
    options = {"train_cfg.max_iters": arguments.steps, "train_cfg.validations": 1}
    options |= parse_options(arguments.cfg_options)
    train_model(TrainingRequest(arguments.config, folder / "data", folder / "run", options=options))


def remembered(network: Network, folder: Path) -> Network:
    def run(batch: np.ndarray) -> dict[str, np.ndarray]:
        path = folder / f"{hashlib.sha256(batch).hexdigest()[:16]}.pkl"
        if not path.exists():
            folder.mkdir(exist_ok=True)
            path.write_bytes(pickle.dumps(network(batch)))
        return pickle.loads(path.read_bytes())

    return run


def turned(sample: Sample) -> Sample:
    """The labels of the photo as `np.rot90` turns it."""
    width, height = sample.size_wh

    def turn_box(box: tuple[float, ...] | None):
        return box and (box[1], width - box[2], box[3], width - box[0])

    def turn(label: Label) -> Label:
        mask, xy = label.mask(), label.junction_xy
        return replace(
            label,
            box_xyxy=turn_box(label.box_xyxy),
            truss_box_xyxy=turn_box(label.truss_box_xyxy),
            junction_xy=xy and (xy[1], width - 1 - xy[0]),
            rle=mask and Mask.crop(np.rot90(mask.to_full(sample.size_wh))).to_rle((height, width)),
        )

    return replace(sample, size_wh=(height, width), labels=tuple(map(turn, sample.labels)))


def predict(samples: Sequence[Sample], folder: Path) -> tuple[ModelCard, Scored, Scored]:
    ((card, network),) = ModelChoice(folder / "run/best.pth").open()
    predictor = Predictor(card, remembered(network, folder / "outputs"))
    upright, on_side = [], []
    for sample in samples:
        bgr = sample.read()
        upright.append((sample, predictor.find_instances(Capture(bgr))))
        on_side.append((turned(sample), predictor.find_instances(Capture(np.rot90(bgr).copy()))))
    return card, upright, on_side


def report(title: str, matches: Sequence[CutMatches]) -> None:
    metrics = summarise_matches(matches) | summarise_by_width(matches)
    shares = []
    for name in ("success", "precision", "thick/success"):
        share, low, high = (100 * metrics[name + ending] for ending in ("", "_low", "_high"))
        shares.append(f"{name} {share:.0f} ({low:.0f}-{high:.0f})")
    counts = [f"{name} {metrics[name]}" for name in ("right", "points", "actual", "harmful", "on_main_stem")]
    print(f"{title:<30}{', '.join(shares + counts)}", flush=True)


def draw_mistakes(scored: Scored, card: ModelCard, folder: Path) -> None:
    job = build_job(card)
    for sample, found in scored:
        (result,) = job.results([sample], [found])
        for cut in job.match_cuts(sample, result).wrong:
            picture = replace(result, classes=card.classes).plot(sample.read())
            cv2.circle(picture, np.rint(cut.xy).astype(int).tolist(), 30, (0, 0, 255), 3)
            folder.mkdir(exist_ok=True)
            cv2.imwrite(str(folder / f"{card.job}-{sample.path.stem}-{cut.xy[0]:.0f}.jpg"), picture)


def score(
    title: str, card: ModelCard, upright: list[Scored], on_side: list[Scored], pictures: Path | None
) -> None:
    matches: dict[str, list[CutMatches]] = {"": [], ", turned": []}
    for fold in range(FOLDS):
        others = [pair for other in range(FOLDS) if other != fold for pair in upright[other]]
        # Each fold's network has novelties of its own, so those are not compared across folds.
        fitted = replace(build_job(card).fit(*zip(*others, strict=True)), novelty_limit=None)
        for name, scored in zip(matches, (upright[fold], on_side[fold]), strict=True):
            matches[name] += build_job(fitted).match_all(*zip(*scored, strict=True))
        if pictures:
            draw_mistakes(upright[fold], fitted, pictures)
    for name, found in matches.items():
        report(title + name, found)


def from_labels(title: str, card: ModelCard, samples: Sequence[Sample]) -> None:
    """What the rule gives with a perfect model."""
    labels = [
        [Instance(x.name, 1.0, x.box_xyxy, x.mask()) for x in one.labels if not x.ignore] for one in samples
    ]
    report(f"{title}, labels", build_job(replace(card, cut_threshold=0.0)).match_all(samples, labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--config", default="pruning")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--cfg-options", nargs="*")
    parser.add_argument("--pictures", action="store_true", help="draw each false or harmful cut")
    arguments = parser.parse_args()

    data = load_data(arguments.data)
    samples = sorted(
        (x for split in data.splits.values() for x in split), key=lambda sample: sample.path.name
    )
    folds = [index * RUNS // len(samples) % FOLDS for index in range(len(samples))]
    upright, on_side = [], []
    for fold in range(FOLDS):
        folder = arguments.out / f"fold{fold}"
        if not (folder / "run/best.pth").exists():
            train(data, [x for x, own in zip(samples, folds, strict=True) if own != fold], folder, arguments)
        card, *scored = predict([x for x, own in zip(samples, folds, strict=True) if own == fold], folder)
        upright.append(scored[0])
        on_side.append(scored[1])

    config = read_config(config_for_labels(arguments.config, arguments.data, None, ClassMap(), ()))
    entries = [dict(entry) for entry in (config.job, *config.get("other_jobs", ()))]
    stated = {entry.pop("name"): entry for entry in entries}
    pictures = arguments.out / "mistakes" if arguments.pictures else None
    for job in (card.job, *(other.job for other in card.other_jobs)):
        own = for_job(card, job)
        own = replace(own, job_settings=own.job_settings | stated.get(job, {}))
        from_labels(job, own, samples)
        score(job, own, upright, on_side, pictures)
        if to_leave := [f"{name}=pick" for name, role in own.roles if role == "leave"]:
            from_labels(f"{job}, every truss", with_roles(own, to_leave), samples)
            score(f"{job}, every truss", with_roles(own, to_leave), upright, on_side, pictures)


if __name__ == "__main__":
    main()
