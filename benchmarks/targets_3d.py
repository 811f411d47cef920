"""Targets in metres against the truth of synthetic scenes, whose depth has a real sensor's faults.

    python benchmarks/targets_3d.py pruning|picking|fruit [--model MODEL] [--scenes N]

Without a model the masks are the labels: as they are, grown and shrunk by a pixel or two, and as boxes. A
target counts when it lies on a labelled object, or for fruit matches one at IoU 0.5; `stray` counts the rest.
"""

import argparse
import time
from collections import Counter, defaultdict
from dataclasses import replace

import cv2
import numpy as np

import mmagri
from mmagri.card import ModelCard, Preparation
from mmagri.data.capture import Capture
from mmagri.geometry.boxes import box_iou
from mmagri.jobs import JOBS, build_job
from mmagri.jobs.pipeline import locate, screen
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.synth import draw_scene, scene_seed

GROWTHS_PX = {"labels": 0, "grown 2 px": 2, "shrunk 1 px": -1}
CUT_CLASSES = {"pruning": "lateral", "picking": "stem"}
BACKGROUND_MM = 20
"""A point further than this from the truth has taken the depth of something else."""


def labelled_instances(scene, growth_px, boxed=()):
    found = []
    for label in scene.labels:
        mask, side = label.mask(), 2 * abs(growth_px) + 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
        whole = mask.to_full(scene.image.shape[1::-1]).view(np.uint8)
        mask = Mask.crop((cv2.dilate if growth_px > 0 else cv2.erode)(whole, disc))
        if mask.area:
            found.append(Instance(label.name, 1.0, mask.box_xyxy, None if label.name in boxed else mask))
    return found


def errors_of_cuts(job, scene, result):
    """For each cut on a labelled stalk: millimetres from its axis, and degrees from the axis's direction."""
    for cut in (target for target in result.targets if target.kind == "cut"):
        x, y = np.rint(cut.xy).astype(int)
        cover = {
            index: label.mask().window((x - 2, y - 2, x + 3, y + 3)).sum()
            for index, label in enumerate(scene.labels)
            if label.name == CUT_CLASSES[job]
        }
        if not any(cover.values()):
            yield "stray", None
        elif cut.xyz is None:
            yield "cuts", cut.no_xyz
        else:
            axis = scene.sensed.solids[max(cover, key=cover.get)].axis_xyz
            steps, offsets = np.diff(axis, axis=0), cut.xyz - axis[:-1]
            shares = ((offsets * steps).sum(axis=1) / (steps**2).sum(axis=1)).clip(0, 1)
            gaps = np.linalg.norm(offsets - shares[:, None] * steps, axis=1)
            cosine = steps[gaps.argmin()] @ cut.direction_xyz / np.linalg.norm(steps[gaps.argmin()])
            yield "cuts", (1000 * gaps.min(), np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def errors_of_approaches(scene, result):
    """For each: how far its truss's front is from the depth of the labelled truss's nearest pixel."""
    trusses = [label for label in scene.labels if label.name != "stem"]
    for target in (target for target in result.targets if target.kind == "approach"):
        box = result.instances[target.instance].box
        label = max(trusses, key=lambda label: box_iou(label.box_xyxy, box), default=None)
        if label is None or box_iou(label.box_xyxy, box) < 0.5:
            yield "stray", None
        else:
            front_m = scene.sensed.true_depth_m[label.mask().to_full(result.size)].min()
            yield (
                "approaches",
                target.no_xyz or (1000 * abs(target.details["truss_xyz"][2] - front_m), np.nan),
            )


def errors_of_fruit(scene, result):
    """For each labelled fruit that was found: millimetres from its centre, and from its diameter."""
    for target in result.targets:
        found = result.instances[target.instance]
        overlaps = [
            found.mask.iou(x.mask()) if found.mask else box_iou(x.box_xyxy, found.box) for x in scene.labels
        ]
        if max(overlaps, default=0) < 0.5:
            yield "stray", None
            continue
        index = int(np.argmax(overlaps))
        solid = scene.sensed.solids[index]
        centre, radius_m = solid.axis_xyz[0], solid.radii_m[0]
        outcome = target.no_xyz or (
            1000 * np.linalg.norm(target.xyz - centre),
            1000 * abs(target.details["diameter_m"] - 2 * radius_m),
        )
        yield "all fruit", outcome
        if 0.45 <= centre[2] <= 0.55:
            yield "at 0.45-0.55 m", outcome
        if (
            scene.labels[index].mask().area
            < 0.6 * np.pi * (radius_m * scene.sensed.camera.fx / centre[2]) ** 2
        ):
            yield "over 40% hidden", outcome


def measure(job, split="test", scenes=100, model=None):
    """Errors or reasons by source of masks and kind of target, and the seconds that each frame took."""
    outcomes, seconds = defaultdict(list), []
    for index in range(scenes):
        scene = draw_scene(job, scene_seed(0, split, index), depth=True)
        capture = Capture.from_raw(scene.image, scene.sensed.depth_mm, scene.sensed.ir, scene.sensed.camera)
        if model:
            card, sources = model.card, {"model": model.find_instances(capture, model.score_threshold)}
        else:
            card, sources = (
                label_card(job),
                {x: labelled_instances(scene, px) for x, px in GROWTHS_PX.items()},
            )
            if job != "pruning":
                sources["boxes"] = labelled_instances(scene, 0, ("ripe", "ripe_truss", "unripe_truss"))
        for source, instances in sources.items():
            plan = screen(build_job(card), build_job(card).plan(instances, capture.size_wh))
            start = time.process_time()
            result = locate(build_job(card), plan, capture)
            seconds.append(time.process_time() - start)
            errors = errors_of_fruit(scene, result) if job == "fruit" else errors_of_cuts(job, scene, result)
            for kind, outcome in (*errors, *errors_of_approaches(scene, result)):
                outcomes[kind, source].append(outcome)
    return outcomes, seconds


def label_card(job):
    classes = {"pruning": ("main_stem", "lateral"), "picking": ("ripe_truss", "unripe_truss", "stem")}
    card = ModelCard(
        classes.get(job, ("ripe",)), "dense", Preparation(640, 480, (0,) * 3, (1,) * 3, True), {}, job
    )
    return replace(card, roles=tuple(JOBS[job].assign_roles(card.classes, {}).items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=("pruning", "picking", "fruit"))
    parser.add_argument("--model", help="a checkpoint or a bundle, for predicted masks")
    parser.add_argument("--scenes", type=int, default=100)
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    outcomes, seconds = measure(
        options.job, options.split, options.scenes, options.model and mmagri.load(options.model)
    )
    second = "diameter, mm" if options.job == "fruit" else "direction, degrees"
    print(f"|targets|masks|count|with xyz|within 5 mm|median mm|worst mm|over {BACKGROUND_MM} mm|{second}|")
    print("|---" * 9 + "|")
    notes = []
    for (kind, source), listed in sorted(outcomes.items(), key=lambda entry: entry[0][0]):
        reasons = Counter(outcome for outcome in listed if isinstance(outcome, str))
        notes.append(f"{kind}, {source}: {len(listed) if kind == 'stray' else dict(reasons)}")
        if placed := [outcome for outcome in listed if isinstance(outcome, tuple)]:
            errors_mm, others = np.transpose(placed)
            shares = len(placed) / len(listed), np.mean(errors_mm <= 5)
            print(
                f"|{kind}|{source}|{len(listed)}|{shares[0]:.1%}|{shares[1]:.1%}|"
                f"{np.median(errors_mm):.1f}|{errors_mm.max():.1f}|{np.sum(errors_mm > BACKGROUND_MM)}|"
                f"{np.median(others):.1f}|"
            )
    print(
        "", *notes, f"Placing a frame's targets: median {1000 * np.median(seconds):.1f} ms of CPU", sep="\n"
    )


if __name__ == "__main__":
    main()
