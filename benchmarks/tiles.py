"""One large frame, made of `val` photos: predicted whole, in tiles, and photo by photo.

    python benchmarks/tiles.py MODEL DATA [--tile 960]

Sixteen photos of 720x960 make 11 megapixels. An object is found if an instance of any class overlaps it by
IoU 0.5. Peak memory is that of the whole process, just after the tiled frame.
"""

import argparse
import resource
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import mmagri
from mmagri.data import load_data
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.scoring.matching import MATCH_IOU, label_region

GRID = 4


def moved(mask: Mask, corner_xy: tuple[int, int]) -> Mask:
    return replace(mask, x=mask.x + corner_xy[0], y=mask.y + corner_xy[1])


def regions(instances: Sequence[Instance], corner_xy: tuple[int, int] = (0, 0)) -> list[Mask]:
    return [moved(instance.region, corner_xy) for instance in instances]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tile", type=int, default=960)
    arguments = parser.parse_args()

    val = load_data(arguments.data, splits=["val"]).splits["val"]
    width, height = val[0].size_wh
    samples = [sample for sample in val if sample.size_wh == (width, height)][: GRID**2]
    corners = [(index % GRID * width, index // GRID * height) for index in range(len(samples))]
    frame = np.zeros((GRID * height, GRID * width, 3), np.uint8)
    for sample, (x, y) in zip(samples, corners, strict=True):
        frame[y : y + height, x : x + width] = sample.read()

    found = {"in tiles": regions(mmagri.load(arguments.model, tile=arguments.tile)(frame).instances)}
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    model = mmagri.load(arguments.model)
    found["whole"] = regions(model(frame).instances)
    found["photo by photo"], labelled = [], []
    for sample, corner in zip(samples, corners, strict=True):
        found["photo by photo"] += regions(model(sample.read()).instances, corner)
        labels = [label for label in sample.labels if not label.ignore]
        labelled += [moved(label_region(label, model.card.has_masks), corner) for label in labels]

    print(f"{frame.shape[1]}x{frame.shape[0]}, {len(labelled)} labelled objects, peak {peak_mb:.0f} MB")
    for name, masks in found.items():
        right = sum(any(mask.iou(label) >= MATCH_IOU for mask in masks) for label in labelled)
        print(f"{name:15} {right} found, {len(masks) - right} other instances")


if __name__ == "__main__":
    main()
