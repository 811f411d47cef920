"""Train, score and time FieldNet and its peers, with one scorer.

python -m venv .venv-peers && .venv-peers/bin/pip install -r benchmarks/peers/requirements.txt
python benchmarks/compare.py train fieldnet|rtmdet|yolo DATA RUN [--minutes 15] [--seed 0]
python benchmarks/compare.py score DATA RUN...
python benchmarks/compare.py time DATA RUN...
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import typer

import mmagri
from mmagri.data import load_data
from mmagri.data.capture import Capture
from mmagri.data.images import write_image
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.runtime.timing import stage_times
from mmagri.scoring.instances import choose_instance_threshold, score_instances

HERE = Path(__file__).parent
CONFIGS = {"fieldnet": "mmagri::_base_/models/fieldnet.py", "rtmdet": HERE / "peers" / "rtmdet-ins_mnv4-s.py"}
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", ".venv-peers/bin/python")
ROUNDS = 4

app = typer.Typer(add_completion=False, help=__doc__, rich_markup_mode=None)


def ask_yolo(action: str, run: Path, **arguments):
    subprocess.run(
        [PEERS_PYTHON, HERE / "peers" / "yolo.py", action, run],
        input=json.dumps(arguments).encode(),
        env={**os.environ, "YOLO_CONFIG_DIR": str(run.resolve())},
        stdout=sys.stderr,
        check=True,
    )
    return json.loads((run / "answer.json").read_text())


def is_yolo(run: Path) -> bool:
    return not (run / "bundle").exists()


def write_as_yolo(data: Path, folder: Path) -> None:
    """A copy, since Ultralytics writes caches into its data. It takes one outline for each object."""
    labelled = load_data(data, need_masks=True)
    for split in ("train", "val"):
        (folder / split / "labels").mkdir(parents=True)
        for number, sample in enumerate(labelled.splits[split]):
            write_image(folder / split / "images" / f"{number}.png", sample.read())
            lines = []
            for label in (label for label in sample.labels if not label.ignore):
                pixels = label.mask().to_full(sample.size_wh).view(np.uint8)
                outline = max(cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
                if len(outline) > 2:
                    shares = ((outline[:, 0] + 0.5) / sample.size_wh).ravel().round(5)
                    lines.append(" ".join(map(str, [labelled.classes.index(label.name), *shares])))
            (folder / split / "labels" / f"{number}.txt").write_text("\n".join(lines))
    settings = {"path": str(folder.resolve()), "train": "train/images", "val": "val/images"}
    (folder / "data.yaml").write_text(json.dumps({**settings, "names": labelled.classes}))


@app.command()
def train(model: str, data: Path, run: Path, minutes: float = 15, seed: int = 0) -> None:
    if model == "yolo":
        write_as_yolo(data, run / "data")
        ask_yolo("train", run, minutes=minutes, seed=seed)
        return
    training = ["train", CONFIGS[model], "--data", data, "--work-dir", run, "--minutes", str(minutes)]
    for arguments in (
        [*training, "--cfg-options", f"randomness.seed={seed}"],
        ["export", run / "best.pth", "--out", run / "bundle"],
    ):
        subprocess.run([sys.executable, "-m", "mmagri", *arguments], check=True)


@app.command()
def score(data: Path, runs: list[Path]) -> None:
    """On `val`, with full-size masks. Pixel F1 is at each model's threshold of best instance F1."""
    labelled = load_data(data, need_masks=True)
    samples, classes = labelled.splits["val"], labelled.classes
    print("| run | mask AP | mask AP50 | pixel F1 |\n|---|---|---|---|")
    for run in runs:
        if is_yolo(run):
            photos = [
                str(run / "data" / "val" / "images" / f"{number}.png") for number in range(len(samples))
            ]
            predictions = [
                [
                    Instance(classes[item["label"]], item["score"], mask.box_xyxy, mask)
                    for item in found
                    if (mask := Mask.from_rle(item["rle"])).area
                ]
                for found in ask_yolo("predict", run, photos=photos)
            ]
        else:
            model = mmagri.load(run / "bundle")
            predictions = [model.find_in_sample(sample) for sample in samples]
        threshold = choose_instance_threshold(samples, predictions, masks=True)
        figures = score_instances(samples, predictions, classes, threshold, masks=True)
        cells = (f"{100 * figures[name]:.1f}" for name in ("mask/ap", "mask/ap50", "pixel/f1"))
        print(f"| {run.name} | {' | '.join(cells)} |")


@app.command()
def time(data: Path, runs: list[Path]) -> None:
    """The `val` photos as 640x480 frames, each model in turn, several times over."""
    photos = [sample.read() for sample in load_data(data).splits["val"]]
    photos = [np.rot90(photo) if photo.shape[0] > photo.shape[1] else photo for photo in photos]
    frames = [cv2.resize(photo, (640, 480), interpolation=cv2.INTER_AREA) for photo in photos]
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{number}.png" for number in range(len(frames))]
        for path, frame in zip(paths, frames, strict=True):
            write_image(Path(path), frame)
        for run in runs * ROUNDS:
            if is_yolo(run):
                measured = ask_yolo("time", run, photos=paths)
            else:
                stages = stage_times(mmagri.load(run / "bundle"), list(map(Capture, frames)), len(frames))
                measured = {
                    "network": stages["network"],
                    "frame to masks": stages["total"] - stages["geometry"],
                }
            for stage, values in measured.items():
                times[run.name, stage].extend(values)
    print("| run | stage | median ms | 99th percentile |\n|---|---|---|---|")
    for (name, stage), values in times.items():
        print(f"| {name} | {stage} | {np.median(values):.1f} | {np.percentile(values, 99):.1f} |")


if __name__ == "__main__":
    app()
