"""Scores and draws the spray plans that follow from labelled masks, with no model.

  python benchmarks/spray_plans.py --vine DATA/vine-canopy --silhouettes DATA/tree-silhouettes --pictures out

Without options it uses synthetic orchards alone. `eroded` and `dilated` move each mask's edge by 3 px, as a
model's errors might, and `boxes` fills each label's box.
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mmagri.card import ModelCard, Preparation
from mmagri.data import load_data
from mmagri.data.images import list_images, read_image, write_image
from mmagri.data.samples import Label, Sample
from mmagri.geometry.spraying import Boom
from mmagri.jobs.spraying import Spraying
from mmagri.jobs.variants import read_settings_file
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.scoring.sprays import score_sprays
from mmagri.synth import spraying, write_scenes

EDGE_PX = 3
PICTURES = 16
FIGURES = ("spray/covered", "spray/saved", "spray/saving_ratio", "crown/iou")


def as_instances(sample: Sample, forms: Sequence[str], change: str) -> list[Instance]:
    instances = []
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * EDGE_PX + 1,) * 2)
    for label in (label for label in sample.labels if label.name in forms and not label.ignore):
        mask = None if change == "boxes" else label.mask()
        if move := {"eroded": cv2.erode, "dilated": cv2.dilate}.get(change):
            mask = Mask.crop(move(mask.to_full(sample.size_wh).view(np.uint8), disc))
        instances.append(Instance(label.name, 1.0, label.box_xyxy, mask))
    return instances


def silhouette(path: Path) -> Sample:
    pixels = read_image(path).any(axis=2)
    mask, size_wh = Mask.crop(pixels), pixels.shape[::-1]
    return Sample(path.name, path, size_wh, (Label("tree", mask.box_xyxy, mask.to_rle(size_wh)),))


def report(name: str, samples: list[Sample], forms: Sequence[str], settings: dict, out: Path | None) -> None:
    for change in ("labels", "eroded", "dilated", "boxes"):
        kept = [as_instances(sample, forms, change) for sample in samples]
        figures = score_sprays(samples, kept, forms, Boom(**settings))
        print(f"{name:<18}{len(samples):>6}  {change:<8}", *(f"{figures[key]:>13.1%}" for key in FIGURES))
    unused = Preparation(1, 1, (0, 0, 0), (1, 1, 1), rgb=False)
    roles = tuple((form, "crown") for form in forms)
    job = Spraying(ModelCard(tuple(forms), "dense", unused, {}, "spraying", roles, settings))
    for sample in samples[:PICTURES] if out else ():
        result = job.plan(as_instances(sample, forms, "labels"), sample.size_wh)
        picture = replace(result, classes=job.card.classes, draw_job=job.draw).plot(sample.read())
        write_image(out / name / f"{sample.path.stem}.jpg", picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--vine", type=Path, help="class masks in which the leaves are green")
    parser.add_argument("--silhouettes", type=Path, help="pictures of one tree each, on black")
    parser.add_argument("--scenes", type=int, default=100, help="how many synthetic orchards")
    parser.add_argument("--settings", type=Path, help="the boom, as for `mmagri predict`")
    parser.add_argument("--pictures", type=Path, help="a folder for the drawn plans")
    arguments = parser.parse_args()
    rest = read_settings_file(arguments.settings) if arguments.settings else {}, arguments.pictures

    print(f"{'data':<18}{'photos':>6}  {'from':<8}", *(f"{key.split('/')[1]:>13}" for key in FIGURES))
    with tempfile.TemporaryDirectory() as folder:
        write_scenes("spraying", Path(folder), counts={"test": arguments.scenes})
        report("synthetic", load_data(Path(folder)).splits["test"], spraying.CLASSES, *rest)
    for split, samples in load_data(arguments.vine).splits.items() if arguments.vine else ():
        report(f"vine-{split}", samples, ["green"], *rest)
    if arguments.silhouettes:
        report(
            "silhouettes", [silhouette(path) for path in list_images(arguments.silhouettes)], ["tree"], *rest
        )


if __name__ == "__main__":
    main()
