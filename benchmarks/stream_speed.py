"""CPU time of one frame with depth, from its pixels to tracked cuts, on one core.

    OMP_NUM_THREADS=1 python benchmarks/stream_speed.py BUNDLE [--before CHECKOUT BUNDLE] [--scenes N]

BUNDLE is a pruning model trained on `mmagri synth pruning`. The camera drifts past synthetic 640x480 scenes,
whose depth has a real sensor's faults. `--before` also times another checkout's code. The two take turns,
scene by scene, so that a machine whose speed varies favours neither.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import mmagri
from mmagri.data.capture import Capture
from mmagri.jobs.pipeline import locate, screen
from mmagri.synth import draw_scene, scene_seed

FRAMES_PER_SCENE = 8
STEP_PX = 6
PLANTS_M = 0.5
STAGES = ("frame to masks", "cut rule", "placing and posing", "tracking")


def drift(index):
    """Yield the frames of a shaking camera that passes one scene, each with its pose."""
    scene = draw_scene("pruning", scene_seed(0, "test", index), depth=True)
    still = Capture.from_raw(scene.image, scene.sensed.depth_mm, None, scene.sensed.camera, depth_scale=0.001)
    rng = np.random.default_rng(index)
    for step in range(FRAMES_PER_SCENE):
        shift = np.array([STEP_PX * (step - FRAMES_PER_SCENE / 2), 0]) + rng.normal(0, 2, 2)
        bgr, depth_m = (
            cv2.warpAffine(x, np.c_[np.eye(2), -shift], still.size_wh, None, flags, cv2.BORDER_REPLICATE)
            for x, flags in ((still.bgr, cv2.INTER_LINEAR), (still.depth_m, cv2.INTER_NEAREST))
        )
        pose = np.eye(4)
        pose[:2, 3] = shift * PLANTS_M / still.camera.fx
        yield Capture(bgr, depth_m, camera=replace(still.camera, pose=pose))


def time_scene(model, index):
    """Return a row for each frame: the milliseconds of each stage, and then the number of placed cuts."""
    tracker, rows = mmagri.Tracker(model), []
    for capture in list(drift(index)):
        times = [time.process_time()]
        instances = model.find_instances(capture)
        times.append(time.process_time())
        plan = screen(model.job, model.job.plan(instances, capture.size_wh))
        times.append(time.process_time())
        result = locate(model.job, plan, capture).without_faint(model.score_threshold)
        times.append(time.process_time())
        result = tracker.update(result, capture)
        times.append(time.process_time())
        rows.append([*1000 * np.diff(times), sum(cut.xyz is not None for cut in result.targets)])
    return rows


def serve(bundle):
    """Time the scene whose number comes on each line of standard input."""
    model = mmagri.load(bundle, threads=1, settings={"refuse_unfamiliar": False})
    model.predict(next(drift(0)))
    for line in sys.stdin:
        print(json.dumps(time_scene(model, int(line))), flush=True)


def measure(checkout_and_bundle, scenes):
    """Return, under each name, the mean of the frames' rows."""
    children, rows = {}, {name: [] for name in checkout_and_bundle}
    for name, (checkout, bundle) in checkout_and_bundle.items():
        children[name] = subprocess.Popen(
            [sys.executable, __file__, bundle, "--serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": str(checkout)},
        )
    for index in range(scenes):
        for name, child in children.items():
            print(index, file=child.stdin, flush=True)
            rows[name] += json.loads(child.stdout.readline())
    for child in children.values():
        child.communicate()
    return {name: np.mean(frames, axis=0) for name, frames in rows.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle")
    parser.add_argument("--before", nargs=2, metavar=("CHECKOUT", "BUNDLE"))
    parser.add_argument("--scenes", type=int, default=20)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.bundle)
    versions = {"before": options.before} if options.before else {}
    versions["this checkout"] = Path(__file__).resolve().parents[1], options.bundle
    print(f"| mean ms of CPU | {' | '.join(STAGES)} | whole | placed cuts |\n" + "|---" * 7 + "|")
    for name, (*stages, cuts) in measure(versions, options.scenes).items():
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in (*stages, sum(stages), cuts))} |")


if __name__ == "__main__":
    main()
