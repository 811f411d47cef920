"""Time our bundles beside YOLO26n-seg, on `val` photos as 640x480 frames. The rows take turns.

In an environment of its own: pip install '.[export]' -r benchmarks/peers/requirements.txt
python benchmarks/speed.py FRUIT_DATA FRUIT_RUN YOLO_RUN [--plants DATA PLANT_RUN REAL_TIME_RUN]

Missing bundles are exported into the runs. YOLO gets random weights if its run has none.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
import typer
from compare import run_mmagri, write_as_yolo
from peers import yolo

import mmagri
from mmagri.data import load_data
from mmagri.data.capture import Capture
from mmagri.data.samples import Sample
from mmagri.geometry.camera import Camera
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.trial_frames import evenly
from mmagri.scoring.matching import label_region

VECTOR_EXTENSIONS = r"\b(avx2|avx512f|avx(?:512)?_(?:vnni|bf16)|amx_int8|amx_bf16|asimd|asimddp|i8mm|sve)\b"
FRAME_WH = yolo.FRAME_HW[::-1]
CAMERA = Camera(600, 600, 319.5, 239.5)
PLANTS_M, BACKDROP_M = 0.5, 1.5
PLANT_PHOTOS, FRAMES_PER_PHOTO, STEP_PX = 16, 4, 6
LOW_THRESHOLD = 0.1
"""For the real-time model, so that it has cuts to place and to track."""

Calls = dict[tuple[str, str], list[Callable]]
"""By model and configuration, one call for each frame."""


def as_frame(image: np.ndarray, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
    wide = np.rot90(image) if image.shape[0] > image.shape[1] else image
    return cv2.resize(wide, FRAME_WH, interpolation=interpolation)


def bundle_of(run: Path, int8_data: Path | None = None) -> Path:
    bundle = run / ("bundle-int8" if int8_data else "bundle-float32")
    if not bundle.exists():
        options = ("--int8", "--data", int8_data) if int8_data else ()
        run_mmagri("export", run / "best.pth", "--out", bundle, *options)
    return bundle


def back_end(model: Predictor) -> str:
    return re.sub(r" \d.*", "", model.network.description)


def fruit_calls(data: Path, run: Path, yolo_run: Path) -> Calls:
    labelled = load_data(data)
    frames = [as_frame(sample.read()) for sample in labelled.splits["val"]]
    calls = {}
    for name, model in {
        "float32, as loaded": mmagri.load(bundle_of(run)),
        "int8, as loaded": mmagri.load(bundle_of(run, data)),
        "int8, with --backend cpu": mmagri.load(bundle_of(run, data), backend="cpu"),
    }.items():
        calls["fruit", f"frame to masks, {name} ({back_end(model)})"] = [
            partial(model.detect, Capture(frame)) for frame in frames
        ]
    counts = [len(call()) for call in next(iter(calls.values()))]
    print(f"The fruit model and YOLO each make {np.mean(counts):.1f} masks a frame.")
    if not (yolo_run / yolo.WEIGHTS).exists():
        write_as_yolo(data, yolo_run / "data")
        yolo.write_untrained(yolo_run, len(labelled.classes), frames)
    peers = yolo.timed_calls(yolo_run, frames, counts)
    return calls | {("YOLO26n-seg", name): own for name, own in peers.items()}


def made_up_depth(sample: Sample) -> np.ndarray:
    """Return millimetres, in which each labelled part is a rounded body before a backdrop."""
    depth_m = np.full(FRAME_WH[::-1], BACKDROP_M, np.float32)
    for label in sorted(sample.labels, key=lambda label: label.rle is not None):  # stalks before trusses
        region = as_frame(label_region(label).to_full(sample.size_wh).view(np.uint8), cv2.INTER_NEAREST)
        inward = cv2.distanceTransform(region, cv2.DIST_L2, 3)
        height_px = np.sqrt(inward * (2 * inward.max() - inward))
        depth_m = np.where(region, PLANTS_M * (1 - height_px / CAMERA.fx), depth_m)
    return (1000 * depth_m + np.random.default_rng(0).normal(0, 1, depth_m.shape)).astype(np.uint16)


def passing(sample: Sample) -> Iterator[tuple[np.ndarray, np.ndarray, None, Camera]]:
    """Yield a tracker's arguments for the frames of a camera that slides past a photo."""
    planes = as_frame(sample.read()), made_up_depth(sample)
    for shift_px in range(0, STEP_PX * FRAMES_PER_PHOTO, STEP_PX):
        pose = np.eye(4)
        pose[0, 3] = shift_px * PLANTS_M / CAMERA.fx
        bgr, depth_mm = (np.roll(plane, -shift_px, axis=1) for plane in planes)
        yield bgr, depth_mm, None, replace(CAMERA, pose=pose)


def plant_calls(data: Path, run: Path, real_time_run: Path) -> Calls:
    samples = evenly(load_data(data).splits["val"], PLANT_PHOTOS)
    frames = [as_frame(sample.read()) for sample in samples]
    larger = mmagri.load(bundle_of(run))
    larger.network_card = replace(
        larger.card, preparation=replace(larger.card.preparation, long_side=768, short_side=576)
    )
    calls = {}
    for name, model in {
        "float32, enlarged to 768x576": larger,
        "float32, as loaded": mmagri.load(bundle_of(run)),
        "int8, as loaded": mmagri.load(bundle_of(run, data)),
    }.items():
        calls["plant", f"frame to cuts, {name} ({back_end(model)})"] = [partial(model, x) for x in frames]

    bundle, settings = bundle_of(real_time_run, data), {"refuse_unfamiliar": False}
    model = mmagri.load(bundle, score_threshold=LOW_THRESHOLD, settings=settings)
    tracked = []
    for sample in samples:
        tracker = mmagri.Tracker(model)
        tracked += [partial(tracker, *frame) for frame in passing(sample)]
    poses = [sum(cut.orientation is not None for cut in call().targets) for call in tracked]
    print(f"The real-time plant model gives {np.mean(poses):.1f} poses a frame.")
    calls["real-time plant", f"frame with depth to tracked poses, int8 ({back_end(model)})"] = tracked
    return calls


def measure(calls: Calls, rounds: int) -> dict[tuple[str, str], list[float]]:
    times = defaultdict(list)
    for row in [*calls] * rounds:
        calls[row][0]()  # fills the caches, and outlasts the spinning threads of the one before
        for call in calls[row]:
            began = perf_counter()
            call()
            times[row].append(1000 * (perf_counter() - began))
    return times


def print_times(times: dict[tuple[str, str], list[float]]) -> None:
    def best(model: str, start: str) -> float:
        return min(
            np.median(x) for (own, name), x in times.items() if own == model and name.startswith(start)
        )

    processor = Path("/proc/cpuinfo").read_text()
    names = set(re.findall(r"model name\s*: (.*)", processor))
    print(*names, f"on {yolo.CORES} cores, with", *sorted(set(re.findall(VECTOR_EXTENSIONS, processor))))
    print("\n| model | configuration | median ms | 99th percentile |\n|---|---|---|---|")
    for (model, name), values in times.items():
        print(f"| {model} | {name} | {np.median(values):.1f} | {np.percentile(values, 99):.1f} |")
    ratio = best("YOLO26n-seg", "bare network, ONNX") / best("fruit", "frame to masks, int8, as loaded")
    print(f"\nThe int8 fruit bundle, frame to masks, against YOLO's bare float network: {ratio:.1f}x")
    ratio = best("YOLO26n-seg", "frame to masks") / best("fruit", "frame to masks")
    print(f"Frame to masks, best against best: {ratio:.1f}x")


def main(
    fruit_data: Path,
    fruit_run: Path,
    yolo_run: Path,
    plants: tuple[Path, Path, Path] | None = None,
    rounds: int = 3,
) -> None:
    calls = fruit_calls(fruit_data, fruit_run, yolo_run)
    if plants:
        calls |= plant_calls(*plants)
    print_times(measure(calls, rounds))


if __name__ == "__main__":
    typer.run(main)
