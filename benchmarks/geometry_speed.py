"""Time and peak memory of both cut rules, on drawn plants of ten laterals each.

OMP_NUM_THREADS=1 python benchmarks/geometry_speed.py
"""

import time
import tracemalloc
from functools import partial

import cv2
import numpy as np

from mmagri.geometry import find_cut_points, plan_cuts
from mmagri.masks import Mask


def draw_plants(size_wh: tuple[int, int], columns: int, rows: int) -> tuple[list[Mask], list[str]]:
    """A grid of leaning plants, each filling its cell."""
    cell = np.array(size_wh) / (columns, rows)
    masks, roles = [], []

    def add(role, corner, start, stop, thickness):
        pixels = np.zeros(size_wh[::-1], np.uint8)
        ends = np.rint((np.add(corner, [start, stop])) * cell).astype(int)
        cv2.line(pixels, *ends, 1, round(thickness * cell[1]))
        masks.append(Mask.crop(pixels))
        roles.append(role)

    for corner in np.ndindex(columns, rows):
        add("main_stem", corner, (0.42, 0.95), (0.58, 0.05), 0.035)
        for number, along in enumerate(np.linspace(0.1, 0.85, 10)):
            base = np.array([0.42 + 0.16 * along, 0.95 - 0.9 * along])
            add("lateral", corner, base, base + np.array([0.22 * (-1) ** number, -0.1]), 0.014)
    return masks, roles


def measure(name: str, plan) -> None:
    """Processor time, so that other work on the machine counts for little."""
    times = []
    for _ in range(21):
        start = time.process_time()
        cuts = plan()
        times.append(time.process_time() - start)
    tracemalloc.start()
    plan()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    count = len(cuts[0] if isinstance(cuts, tuple) else cuts)
    print(f"| {name} | {count} | {np.median(times) * 1e3:.1f} | {peak / 1e6:.1f} |")


def main() -> None:
    cv2.setNumThreads(1)
    print("| scene | cuts | median ms | peak array MB |\n|---|---|---|---|")
    for size_wh, columns, rows in (((960, 704), 1, 1), ((1920, 1408), 5, 2), ((4000, 3000), 5, 2)):
        masks, roles = draw_plants(size_wh, columns, rows)
        scene = f"{size_wh[0]}x{size_wh[1]}, {roles.count('lateral')} laterals"
        measure(f"{scene}, skeleton", partial(plan_cuts, masks, roles, size_wh))
        measure(f"{scene}, skeleton, roles inferred", partial(plan_cuts, masks, [None] * len(masks), size_wh))
        measure(f"{scene}, paper", partial(plan_cuts, masks, roles, size_wh, "paper"))
        if columns == 1:
            stack = np.stack([mask.to_full(size_wh) for mask in masks])
            measure(f"{scene}, skeleton, from (N, H, W)", partial(find_cut_points, stack, roles))


if __name__ == "__main__":
    main()
