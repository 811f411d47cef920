"""Train, score and time FieldNet and its peers, with one scorer.

In an environment of its own: pip install '.[export]' -r benchmarks/peers/requirements.txt
python benchmarks/compare.py train fieldnet|rtmdet|yolo DATA RUN [--minutes 15] [--seed 0]
python benchmarks/compare.py score DATA RUN...
python benchmarks/compare.py cuts DATA PLANT_RUN RUN...
python benchmarks/compare.py time DATA OUR_RUN YOLO_RUN
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
import typer
from peers import yolo

import mmagri
from mmagri.data import load_data
from mmagri.data.capture import Capture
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
VECTOR_EXTENSIONS = r"\b(avx2|avx512f|avx(?:512)?_(?:vnni|bf16)|amx_int8|amx_bf16|asimd|asimddp|i8mm|sve)\b"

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


def our_calls(data: Path, run: Path, frames: list[np.ndarray]) -> dict[str, list]:
    """One call for each frame, in each configuration. Missing bundles are exported into `run`."""
    calls = {}
    for precision, options in (("float32", ()), ("int8", ("--int8", "--data", data))):
        bundle = run / f"bundle-{precision}"
        if not bundle.exists():
            run_mmagri("export", run / "best.pth", "--out", bundle, *options)
        for model, note in ((mmagri.load(bundle), "as loaded"), (mmagri.load(bundle, backend="cpu"), "cpu")):
            name = f"frame to masks, {precision}, {note}: {model.network.description}"
            find = partial(model.find_instances, threshold=model.score_threshold)
            calls[name] = [lambda find=find, frame=frame: find(Capture(frame)) for frame in frames]
    return calls


@app.command()
def time(data: Path, our_run: Path, yolo_run: Path, rounds: int = 3) -> None:
    """Time the `val` photos as 640x480 frames. YOLO gets random weights if its run has none."""
    labelled = load_data(data)
    photos = [sample.read() for sample in labelled.splits["val"]]
    photos = [np.rot90(photo) if photo.shape[0] > photo.shape[1] else photo for photo in photos]
    frames = [cv2.resize(photo, yolo.FRAME_HW[::-1], interpolation=cv2.INTER_AREA) for photo in photos]
    if not (yolo_run / yolo.WEIGHTS).exists():
        write_as_yolo(data, yolo_run / "data")
        yolo.write_untrained(yolo_run, len(labelled.classes), frames)
    ours = our_calls(data, our_run, frames)
    counts = [len(call()) for call in next(iter(ours.values()))]
    models = {"FieldNet": ours, "YOLO26n-seg": yolo.timed_calls(yolo_run, frames, counts)}

    times = defaultdict(list)
    for model in [*models] * rounds:
        for name, calls in models[model].items():
            calls[0]()  # fills the caches, and outlasts the spinning threads of the one before
            for call in calls:
                began = perf_counter()
                call()
                times[model, name].append(1000 * (perf_counter() - began))
    print_times(times, np.mean(counts))


def print_times(times: dict[tuple[str, str], list[float]], masks_per_frame: float) -> None:
    processor = Path("/proc/cpuinfo").read_text()
    names = set(re.findall(r"model name\s*: (.*)", processor))
    print(*names, f"on {yolo.CORES} cores, with", *sorted(set(re.findall(VECTOR_EXTENSIONS, processor))))
    print(f"{masks_per_frame:.1f} masks a frame, in both models\n")
    print("| model | configuration | median ms | 99th percentile |\n|---|---|---|---|")
    medians, best = {}, defaultdict(lambda: np.inf)
    for (model, name), values in times.items():
        median = medians[name.partition(":")[0]] = np.median(values)
        print(f"| {model} | {name} | {median:.1f} | {np.percentile(values, 99):.1f} |")
        if name.startswith("frame to masks"):
            best[model] = min(best[model], median)
    ratio = medians["bare network, ONNX Runtime"] / medians["frame to masks, int8, as loaded"]
    print(f"\nOur int8 bundle, frame to masks, against YOLO's bare float network: {ratio:.1f}x")
    print(f"Frame to masks, best against best: {best['YOLO26n-seg'] / best['FieldNet']:.1f}x")


if __name__ == "__main__":
    app()
