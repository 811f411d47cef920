"""Steady targets on synthetic pans along a row: ids, jitter and lag, with and without poses.

python benchmarks/pan.py [--model BUNDLE] [--pans N] [--seed S] [--speed PX]

A row is three pruning scenes side by side. Its plants stand at 0.5 m, before a backdrop at 2 m, and the
camera shakes as it passes. Without a model, the labels stand in for one: their edges wander, and a tenth of
the laterals are missed.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np

import mmagri
from mmagri.card import ModelCard, Preparation
from mmagri.data.capture import Capture
from mmagri.geometry.camera import Camera
from mmagri.jobs.pipeline import locate, screen
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Target
from mmagri.runtime.predictor import Predictor
from mmagri.synth.greenhouse import choose_light, paint_backdrop, photograph
from mmagri.synth.painting import smooth_noise
from mmagri.synth.pruning import CLASSES, draw_scene

SIZE_WH = WIDTH, HEIGHT = 640, 480
CAMERA = Camera(610, 610, WIDTH / 2, HEIGHT / 2, size_wh=SIZE_WH)
PLANTS_M, BACKDROP_M = 0.5, 2.0
SCENES = 3
POSE_NOISE_M = 0.0005
MIN_DETECTIONS = 2


@dataclass
class Row:
    plants: np.ndarray
    """BGR and alpha."""
    backdrop: np.ndarray
    owners: np.ndarray
    """Each pixel's label, counted from 1."""
    names: list[str]


def draw_row(seed: int) -> Row:
    plants, owners, names = [], np.zeros((HEIGHT, SCENES * WIDTH), np.uint16), []
    for index in range(SCENES):
        scene = draw_scene((2**20, seed, index), depth=True)
        is_near = scene.sensed.true_depth_m < 1.0
        for label in scene.labels:
            names.append(label.name)
            pixels = label.mask().to_full(SIZE_WH)
            owners[:, index * WIDTH : (index + 1) * WIDTH][pixels] = len(names)
            is_near |= pixels
        plants.append(np.dstack([scene.image, is_near * np.uint8(255)]))
    rng = np.random.default_rng(seed)
    backdrop = photograph(rng, paint_backdrop(rng, (2 * WIDTH, HEIGHT), choose_light(rng, "cloudy")))
    return Row(np.hstack(plants), backdrop, owners, names)


def pan(
    row: Row, rng: np.random.Generator, speed_px: float
) -> Iterator[tuple[Capture, np.ndarray, np.ndarray]]:
    """Each frame with its pose, its pixels' owners, and the place of its corner in the row."""

    def window(image: np.ndarray, corner: np.ndarray, flags: int = cv2.INTER_LINEAR) -> np.ndarray:
        return cv2.warpAffine(
            image, np.c_[np.eye(2), -corner], SIZE_WH, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    for left in np.arange(0, (SCENES - 1) * WIDTH, speed_px):
        corner = np.array([left, 0]) + rng.normal(0, 2, 2)
        near, far = window(row.plants, corner), window(row.backdrop, corner * PLANTS_M / BACKDROP_M)
        alpha = near[..., 3] / np.float32(255)
        bgr = cv2.blendLinear(np.ascontiguousarray(near[..., :3]), far, alpha, 1 - alpha)
        bgr = cv2.add(
            cv2.convertScaleAbs(bgr, alpha=rng.normal(1, 0.02)), rng.integers(0, 8, bgr.shape, np.uint8)
        )
        depth_m = np.where(alpha > 0.5, PLANTS_M, BACKDROP_M) + 0.002 * smooth_noise(rng, SIZE_WH, 8)
        pose = np.eye(4)
        pose[:3, 3] = np.append(corner * PLANTS_M / CAMERA.fx, 0) + rng.normal(0, POSE_NOISE_M, 3)
        capture = Capture(bgr, depth_m.astype(np.float32), camera=replace(CAMERA, pose=pose))
        yield capture, window(row.owners, corner, cv2.INTER_NEAREST), corner


def rough_labels(row: Row, owners: np.ndarray, rng: np.random.Generator) -> list[Instance]:
    grid = np.meshgrid(np.arange(WIDTH, dtype=np.float32), np.arange(HEIGHT, dtype=np.float32))
    owners = cv2.remap(owners, *(axis + smooth_noise(rng, SIZE_WH, 12) for axis in grid), cv2.INTER_NEAREST)
    found = np.flatnonzero(np.bincount(owners.ravel())[1:] > 30)
    masks = [(row.names[index], Mask.crop(owners == index + 1)) for index in found]
    return [Instance(name, 1, x.box_xyxy, x) for name, x in masks if name != "lateral" or rng.random() > 0.1]


def lateral_under(target: Target, row: Row, owners: np.ndarray) -> int | None:
    x, y = np.rint(target.xy).astype(int)
    near = owners[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4]
    laterals = [owner for owner in near[near > 0] if row.names[owner - 1] == "lateral"]
    return int(np.bincount(laterals).argmax()) if laterals else None


class Detections:
    def __init__(self) -> None:
        self.detections: dict[tuple[int, int], list[tuple[int, Target, Target, np.ndarray]]] = defaultdict(
            list
        )
        self.strays: list[bool] = []
        self.seconds: list[float] = []

    def add(
        self,
        seed: int,
        index: int,
        raw: Result,
        steady: Result,
        laterals: list[int | None],
        corner: np.ndarray,
    ) -> None:
        for lateral, before, after in zip(laterals, raw.targets, steady.targets, strict=True):
            if lateral is None:
                self.strays.append(bool(after.confirmed))
            else:
                self.detections[seed, lateral].append((index, before, after, corner))

    def metrics(self) -> dict[str, float]:
        """A lateral keeps one id if all its cuts have the same, and no other lateral's cut has it."""
        seen = {key: all_of for key, all_of in self.detections.items() if len(all_of) >= MIN_DETECTIONS}
        ids = {key: {(key[0], after.id) for _, _, after, _ in all_of} for key, all_of in seen.items()}
        kept = [
            len(own) == 1 and sum(bool(own & other) for other in ids.values()) == 1 for own in ids.values()
        ]
        confirmed = [[one for one in all_of if one[2].confirmed] for all_of in seen.values()]
        steps = np.array(
            [
                [np.add(new[k].xy, new[3]) - np.add(old[k].xy, old[3]) for k in (1, 2)]
                for all_of in confirmed
                for old, new in pairwise(all_of)
                if new[0] == old[0] + 1 and new[2].id == old[2].id
            ]
        )
        raw_jitter, jitter = np.sqrt((steps**2).sum(axis=2).mean(axis=0))
        return {
            "laterals": len(kept),
            "keep one id, %": 100 * np.mean(kept),
            "cuts confirmed, %": 100 * sum(map(len, confirmed)) / sum(map(len, seen.values())),
            "jitter before, px": raw_jitter,
            "jitter after, px": jitter,
            "lag, px": np.mean([after.xy[0] - before.xy[0] for x in confirmed for _, before, after, _ in x]),
            "cuts off any lateral": len(self.strays),
            "of those, confirmed": sum(self.strays),
            "tracker, median ms": 1000 * np.median(self.seconds),
        }


def measure(model: Predictor | None, seeds: range, speed_px: float) -> dict[str, Detections]:
    preparation = Preparation(WIDTH, HEIGHT, (0, 0, 0), (1, 1, 1), rgb=False)
    card = ModelCard(
        CLASSES, "full_masks", preparation, {}, "pruning", tuple(zip(CLASSES, CLASSES, strict=True))
    )
    predictor = model or Predictor(card, lambda batch: {})
    job = predictor.job
    records = {"colour alone": Detections(), "depth and poses": Detections()}
    for seed in seeds:
        row, rng = draw_row(seed), np.random.default_rng(seed)
        trackers = [mmagri.Tracker(predictor) for _ in records]
        for index, (posed, owners, corner) in enumerate(pan(row, rng, speed_px)):
            instances = (
                model.find_instances(posed, model.score_threshold)
                if model
                else rough_labels(row, owners, rng)
            )
            plan = screen(job, job.plan(instances, SIZE_WH))
            for record, tracker, capture in zip(
                records.values(), trackers, (Capture(posed.bgr), posed), strict=True
            ):
                raw, began = locate(job, plan, capture), time.perf_counter()
                steady = tracker.update(raw, capture)
                record.seconds.append(time.perf_counter() - began)
                laterals = [lateral_under(target, row, owners) for target in raw.targets]
                record.add(seed, index, raw, steady, laterals, corner)
    return records


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", help="a pruning model trained on `mmagri synth pruning`")
    parser.add_argument("--pans", type=int, default=8)
    parser.add_argument(
        "--seed", type=int, default=100, help="of the first row; the tracker was tuned on 0 to 6"
    )
    parser.add_argument(
        "--speed", type=float, default=24, help="pixels a frame; 24 is 0.2 m/s at 10 frames a second"
    )
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.pans)
    records = measure(arguments.model and mmagri.load(arguments.model), seeds, arguments.speed)
    columns = [record.metrics() for record in records.values()]
    print(f"| | {' | '.join(records)} |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{round(column[name], 2):g}' for column in columns)} |")


if __name__ == "__main__":
    main()
