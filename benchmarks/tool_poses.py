"""Tool poses against the truth of synthetic pruning scenes, whose depth has a real sensor's faults.

    python benchmarks/tool_poses.py [--scenes N] [--split NAME] [--tool THICKNESS WIDTH LENGTH]

The masks are the labels: as they are, and grown and shrunk by a pixel or two. The tool is placed at each
cut's pose and measured against the true main stems, hidden parts included.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation
from targets_3d import GROWTHS_PX, label_card, labelled_instances

from mmagri.data.capture import Capture
from mmagri.jobs import build_job
from mmagri.jobs.pipeline import locate, screen
from mmagri.jobs.tool_poses import TOOL_HITS
from mmagri.synth import draw_scene, scene_seed

TOOL_MM = (10, 30, 100)
TIP_MM = 10
CASES = (("labels", 10), ("labels", 20), ("labels", 30), ("grown 2 px", 20), ("shrunk 1 px", 20))
"""The masks, and `clearance_mm`."""


@dataclass
class Counts:
    axis_errors_degrees: list = field(default_factory=list)
    gaps_mm: list = field(default_factory=list)
    """From each accepted tool to the nearest true main stem. Below 0 they meet."""
    refused: int = 0
    unchecked_hits: int = 0
    """How many tools would meet a stem if their size were not stated."""
    seconds: list = field(default_factory=list)


def solids_named(scene, name):
    return [solid for index, solid in scene.sensed.solids.items() if scene.labels[index].name == name]


def gap_to_stems_mm(cut, scene, tool_mm):
    """Each true stem is a chain of balls, and the tool a box."""
    thickness, width, length = tool_mm
    least, greatest = (-thickness / 2, -width / 2, -length), (thickness / 2, width / 2, TIP_MM)
    gaps = []
    for stem in solids_named(scene, "main_stem"):
        centres_mm = 1000 * Rotation.from_quat(cut.orientation).inv().apply(stem.axis_xyz - cut.xyz)
        outside_mm = np.linalg.norm(centres_mm - centres_mm.clip(least, greatest), axis=1)
        gaps.append((outside_mm - 1000 * stem.radii_m).min())
    return min(gaps)


def axis_error_degrees(cut, scene):
    """Between the tool's x axis and the nearest stretch of any true lateral."""
    laterals = solids_named(scene, "lateral")
    points = np.concatenate([lateral.axis_xyz for lateral in laterals])
    tangents = np.concatenate([np.gradient(lateral.axis_xyz, axis=0) for lateral in laterals])
    tangent = tangents[np.linalg.norm(points - cut.xyz, axis=1).argmin()]
    cosine = Rotation.from_quat(cut.orientation).apply((1, 0, 0)) @ tangent / np.linalg.norm(tangent)
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))


def measure(scenes, split="test", tool_mm=TOOL_MM, cases=CASES):
    """Return `Counts` for each of the cases."""
    rows = defaultdict(Counts)
    for index in range(scenes):
        scene = draw_scene("pruning", scene_seed(0, split, index), depth=True)
        sensed = scene.sensed
        capture = Capture.from_raw(scene.image, sensed.depth_mm, sensed.ir, sensed.camera, depth_scale=0.001)
        for source, clearance_mm in cases:
            instances = labelled_instances(scene, GROWTHS_PX[source])
            add_scene(rows[source, clearance_mm], scene, capture, instances, clearance_mm, tool_mm)
    return rows


def add_scene(counts, scene, capture, instances, clearance_mm, tool_mm):
    card = label_card("pruning")
    settings = {"clearance_mm": clearance_mm, "tool_tip_mm": TIP_MM}
    unchecked = build_job(replace(card, job_settings=settings))
    checked = build_job(replace(card, job_settings=settings | {"tool_size_mm": tool_mm}))
    plan = screen(checked, checked.plan(instances, capture.size_wh))
    for cut in locate(unchecked, plan, capture).targets:
        if cut.xyz:
            counts.axis_errors_degrees.append(axis_error_degrees(cut, scene))
            counts.unchecked_hits += gap_to_stems_mm(cut, scene, tool_mm) < 0
    start = time.process_time()
    result = locate(checked, plan, capture)
    counts.seconds.append(time.process_time() - start)
    counts.gaps_mm += [gap_to_stems_mm(cut, scene, tool_mm) for cut in result.targets]
    counts.refused += sum(skipped.reason.startswith(TOOL_HITS) for skipped in result.skipped)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scenes", type=int, default=100)
    parser.add_argument("--split", default="test")
    parser.add_argument("--tool", type=float, nargs=3, default=TOOL_MM, help="its size in millimetres")
    options = parser.parse_args()
    rows = measure(options.scenes, options.split, tuple(options.tool))
    print(
        "| masks | `clearance_mm` | placed cuts | axis error, median | would meet a stem, unchecked "
        "| refused | accepted | of those, meet a stem | least gap, mm |"
    )
    print("|---" * 9 + "|")
    for (source, clearance_mm), counts in rows.items():
        gaps_mm = np.array(counts.gaps_mm)
        print(
            f"| {source} | {clearance_mm} | {len(counts.axis_errors_degrees)} "
            f"| {np.median(counts.axis_errors_degrees):.1f}° | {counts.unchecked_hits} | {counts.refused} "
            f"| {len(gaps_mm)} | {np.sum(gaps_mm < 0)} | {gaps_mm.min(initial=np.inf):.1f} |"
        )
    seconds = np.median(rows["labels", 20].seconds)
    print(f"\nPlacing, posing and checking a frame's cuts: median {1000 * seconds:.1f} ms of CPU")


if __name__ == "__main__":
    main()
