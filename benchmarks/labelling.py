"""The labelling tool's speed on a 1920x1080 frame, and how much of an object a few clicks give.

OMP_NUM_THREADS=1 python benchmarks/labelling.py speed DATA     # photos with depth/ and ir/
python benchmarks/labelling.py clicks DATA [--split val]        # photos with instance masks
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from mmagri.data import load_data
from mmagri.data.capture import Capture
from mmagri.labelling import editing
from mmagri.labelling.album import Album
from mmagri.labelling.clustering import DEFAULT, MAX_K, PAPER, Features
from mmagri.labelling.session import Session
from mmagri.masks import Mask


def speed(data: Path, repeats: int) -> None:
    """Processor time from a request to its answer, which for clustering includes the borders' picture."""
    times: dict[str, list[float]] = {}

    def timed(name, answer, request):
        start = time.process_time()
        result = answer(request)
        times.setdefault(name, []).append(time.process_time() - start)
        return result

    with tempfile.TemporaryDirectory() as out:
        session = Session(Album(data, Path(out)))
        for photo in session.album.photos:
            request = {"photo": photo, "k": DEFAULT.k, "weights": ",".join(map(str, DEFAULT.weights))}
            timed("open a photo and cluster it", session.regions, request)
            labels = session.labels(request)
            print(f"{session.album.photos[photo].name}: {labels['size']}, without {labels['missing']}")
            random = np.random.default_rng(0)
            for _ in range(repeats):
                click = {"action": "add_regions", "label": "fruit", "revision": labels["revision"]}
                points = [random.uniform(0, labels["size"]).tolist()]
                timed("click a region and save", session.edit, request | click | {"points": points})
                labels = session.edit(request | session.labels(request) | {"action": "undo"})
            for k in (DEFAULT.k, MAX_K):
                for weights in random.uniform(0.2, 3, (repeats, len(DEFAULT.weights))):
                    moved = {"k": k, "weights": ",".join(map(str, weights))}
                    timed(f"re-cluster, k = {k}", session.regions, request | moved)
    print("| step | median ms | slowest ms |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {1e3 * np.median(seconds):.0f} | {1e3 * max(seconds):.0f} |")


def simulate(clusters: np.ndarray, truth: Mask, clicks: int) -> list[float]:
    """The IoU after each click at the middle of what is still missing. A click that does harm is undone."""
    mask, tried, ious = Mask.union([]), Mask.union([]), []
    for _ in range(clicks):
        missing = editing.subtract(truth, tried)
        if missing.area:
            inset = cv2.distanceTransform(np.pad(missing.pixels, 1).view(np.uint8), cv2.DIST_L2, 3)
            point = np.add(cv2.minMaxLoc(inset)[3], (missing.x - 1, missing.y - 1))
            region = editing.regions_to_add(clusters, point[None], [mask])
            tried = Mask.union([tried, region])
            mask = max(mask, Mask.union([mask, region]), key=truth.iou)
        ious.append(truth.iou(mask))
    return ious


def clicks(data: Path, split: str) -> None:
    ious: dict[str, list[list[float]]] = {"default": [], "paper's": []}
    for sample in load_data(data, need_masks=True, splits=[split]).splits[split]:
        features = Features(Capture(sample.read()))
        for name, settings in zip(ious, (DEFAULT, PAPER), strict=True):
            clusters = features.cluster(settings)
            ious[name] += [simulate(clusters, label.mask(), 5) for label in sample.labels]
    print("| weights | objects | mean IoU, 1 click | 3 clicks | 5 clicks |\n|---|---|---|---|---|")
    for name, rows in ious.items():
        print(
            f"| {name} | {len(rows)} | " + " | ".join(f"{x:.2f}" for x in np.mean(rows, axis=0)[::2]) + " |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "clicks"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    cv2.setNumThreads(1)
    speed(given.data, given.repeats) if given.measure == "speed" else clicks(given.data, given.split)
