"""Train and score FieldNet and its peers, with one scorer.

In an environment of its own: pip install '.[export]' -r benchmarks/peers/requirements.txt
python benchmarks/compare.py train fieldnet|rtmdet|yolo DATA RUN [--minutes 15] [--seed 0]
python benchmarks/compare.py score DATA RUN...
python benchmarks/compare.py cuts DATA PLANT_RUN RUN...
"""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import typer
from peers import yolo

import mmagri
from mmagri.data import load_data
from mmagri.data.images import write_image
from mmagri.data.samples import Sample
from mmagri.results import Instance
from mmagri.scoring import build_scorer
from mmagri.scoring.cut_matches import summarise_matches
from mmagri.scoring.instances import choose_instance_threshold, score_instances
from mmagri.scoring.matching import MATCH_IOU

HERE = Path(__file__).parent
CONFIGS = {"fieldnet": "fruit", "rtmdet": HERE / "peers" / "rtmdet-ins_mnv4-s.py"}
SMALL_PX = 1024

app = typer.Typer(add_completion=False, help=__doc__, rich_markup_mode=None)


def run_mmagri(*arguments) -> None:
    subprocess.run([sys.executable, "-m", "mmagri", *map(str, arguments)], stdout=sys.stderr, check=True)


def write_as_yolo(data: Path, folder: Path) -> None:
    """A copy, since Ultralytics writes caches into its data. It knows no crowds."""
    labelled = load_data(data, need_masks=True)
    for split in ("train", "val"):
        (folder / split / "labels").mkdir(parents=True)
        for number, sample in enumerate(labelled.splits[split]):
            write_image(folder / split / "images" / f"{number}.png", sample.read())
            lines = []
            for label in (label for label in sample.labels if not label.ignore):
                outline = yolo.one_outline(label.mask().to_full(sample.size_wh))
                if len(outline) > 2:
                    shares = ((outline + 0.5) / sample.size_wh).ravel().round(5)
                    lines.append(" ".join(map(str, [labelled.classes.index(label.name), *shares])))
            (folder / split / "labels" / f"{number}.txt").write_text("\n".join(lines))
    settings = {"path": str(folder.resolve()), "train": "train/images", "val": "val/images"}
    (folder / "data.yaml").write_text(json.dumps({**settings, "names": labelled.classes}))


@app.command()
def train(model: str, data: Path, run: Path, minutes: float = 15, seed: int = 0) -> None:
    if model == "yolo":
        write_as_yolo(data, run / "data")
        yolo.train(run, minutes, seed)
    else:
        options = "--minutes", minutes, "--cfg-options", f"randomness.seed={seed}"
        run_mmagri("train", CONFIGS[model], "--data", data, "--work-dir", run, *options)


def predict(run: Path, samples: list[Sample]) -> list[list[Instance]]:
    if (run / yolo.WEIGHTS).exists():
        return list(map(yolo.predictor(run), (sample.read() for sample in samples)))
    return list(map(mmagri.load(run / "best.pth").find_in_sample, samples))


@app.command()
def cuts(data: Path, runs: list[Path]) -> None:
    """Pruning cuts on `val`, of each run's masks through the skeleton rule, with no threshold for cuts.

    Each model plans from the instances above the threshold that suits it best.
    """
    samples = load_data(data).splits["val"]
    rule = replace(mmagri.load(runs[0] / "best.pth").card, output="full_masks", job_settings={})
    print("| run | laterals cut | false cuts | harmful cuts |\n|---|---|---|---|")
    for run in runs:
        predictions = predict(run, samples)
        card = replace(build_scorer(rule).fit(samples, predictions), cut_threshold=0.0, novelty_limit=None)
        counts = summarise_matches(build_scorer(card).match_all(samples, predictions))
        false = counts["points"] - counts["right"] - counts["harmful"]
        print(f"| {run.name} | {counts['right']} of {counts['actual']} | {false} | {counts['harmful']} |")


@app.command()
def score(data: Path, runs: list[Path]) -> None:
    """On `val`, with full-size masks. The last two are at each model's threshold of best instance F1."""
    labelled = load_data(data, need_masks=True)
    samples, classes = labelled.splits["val"], labelled.classes
    print(
        f"| run | mask AP | mask AP50 | pixel F1 | found, of those under {SMALL_PX} px |" + "\n|" + "---|" * 5
    )
    for run in runs:
        predictions = predict(run, samples)
        threshold = choose_instance_threshold(samples, predictions, masks=True)
        metrics = score_instances(samples, predictions, classes, threshold, masks=True)
        cells = (f"{100 * metrics[name]:.1f}" for name in ("mask/ap", "mask/ap50", "pixel/f1"))
        small = []
        for sample, found in zip(samples, predictions, strict=True):
            masks = [instance.mask for instance in found if instance.score >= threshold]
            labelled = [label.mask() for label in sample.labels if not label.ignore]
            small += [any(x.iou(mask) >= MATCH_IOU for mask in masks) for x in labelled if x.area < SMALL_PX]
        print(f"| {run.name} | {' | '.join(cells)} | {sum(small)} of {len(small)} |")


if __name__ == "__main__":
    app()
