"""Time and peak memory of `mmagri check` on synthetic sets of distinct 960x704 JPEGs, ten polygons each.

    python benchmarks/check_speed.py [--images 1000 10000] [--format coco|labelme|yolo|masks]

Needs about 170 MB of temporary disk per 1,000 images. Runs on Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT = 960, 704
CLASSES = ("stem", "leaf", "fruit")
OBJECTS, VERTICES = 10, 24


def random_polygons(rng: np.random.Generator) -> np.ndarray:
    """(OBJECTS, VERTICES, 2) star-shaped outlines inside the photo."""
    angles = np.linspace(0, 2 * np.pi, VERTICES, endpoint=False)
    centres = rng.uniform(70, (WIDTH - 70, HEIGHT - 70), (OBJECTS, 1, 2))
    return (
        centres + rng.uniform(40, 65, (OBJECTS, VERTICES, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    ).round(2)


def write_split(folder: Path, count: int, format_name: str, rng: np.random.Generator) -> None:
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    # The grain gives the files a real photo's size, and so its decoding time.
    grain = rng.integers(0, 24, (HEIGHT, WIDTH, 1), np.uint8).repeat(3, axis=2)
    images, annotations = [], []
    for index in range(count):
        scene = cv2.resize(rng.integers(0, 230, (22, 30, 3), np.uint8), (WIDTH, HEIGHT))
        cv2.imwrite(
            str(folder / "images" / f"{index}.jpg"), cv2.add(scene, grain), (cv2.IMWRITE_JPEG_QUALITY, 85)
        )
        objects = [(number % len(CLASSES), points) for number, points in enumerate(random_polygons(rng))]
        label_file = folder / "labels" / str(index)
        if format_name == "coco":
            images.append({"id": index, "file_name": f"images/{index}.jpg", "width": WIDTH, "height": HEIGHT})
            annotations += [
                {"image_id": index, "category_id": kind, "segmentation": [points.ravel().tolist()]}
                for kind, points in objects
            ]
        elif format_name == "labelme":
            shapes = [{"label": CLASSES[kind], "points": points.tolist()} for kind, points in objects]
            label_file.with_suffix(".json").write_text(json.dumps({"shapes": shapes}))
        elif format_name == "yolo":
            lines = [[kind, *(points / (WIDTH, HEIGHT)).ravel().round(6)] for kind, points in objects]
            label_file.with_suffix(".txt").write_text("\n".join(" ".join(map(str, line)) for line in lines))
        else:
            mask = np.zeros((HEIGHT, WIDTH), np.uint8)
            for kind, points in objects:
                cv2.fillPoly(mask, [points.astype(np.int32)], kind + 1)
            cv2.imwrite(str(label_file.with_suffix(".png")), mask)
    if format_name == "coco":
        categories = [{"id": index, "name": name} for index, name in enumerate(CLASSES)]
        content = {"images": images, "annotations": annotations, "categories": categories}
        (folder / "annotations.json").write_text(json.dumps(content))
    else:
        (folder.parent / "classes.txt").write_text("\n".join(CLASSES))


def measure(count: int, format_name: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        # In other processes, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(2) as pool:
            folders, counts = (data / "train", data / "val"), (count - count // 5, count // 5)
            list(pool.map(write_split, folders, counts, [format_name] * 2, np.random.default_rng(0).spawn(2)))
        command = [Path(sys.executable).with_name("mmagri"), "check", data, "--json", "--out", scratch]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
            _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    report = json.loads(output)
    read = sum(split["images"] for split in report["splits"].values())
    if read != count or report["errors"] or report["copies"]:
        sys.exit(
            f"check read {read} of {count} images, with {report['problem_counts']} and {report['copies']}"
        )
    cpu_seconds, peak_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    return f"| {format_name} | {count:,} | {seconds:.1f} | {cpu_seconds:.1f} | {peak_mb:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--format", choices=["coco", "labelme", "yolo", "masks"], default="coco")
    arguments = parser.parse_args()
    print("| format | images | seconds | CPU seconds | peak MB |\n|---|---|---|---|---|")
    for count in arguments.images:
        print(measure(count, arguments.format), flush=True)


if __name__ == "__main__":
    main()
