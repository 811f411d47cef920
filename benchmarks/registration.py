"""Registration's error on chessboard pairs left out of the fit, and the time to align a frame.

OMP_NUM_THREADS=1 python benchmarks/registration.py PAIRS [--board 5 7] [--square-mm 30]

`mmagri register calibrate` maps the corners as points. This aligns whole frames instead, and finds the
corners again in the aligned infrared, so that what drawing the pixels adds is counted too.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

from mmagri.data.registration.boards import Board, find_corners, match_order, read_frames
from mmagri.data.registration.fitting import FOLDS, calibrate_folder, fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--board", type=int, nargs=2, default=(5, 7))
    parser.add_argument("--square-mm", type=float, default=30)
    given = parser.parse_args()
    cv2.setNumThreads(1)
    board = Board(*given.board, given.square_mm / 1000)
    pairs = calibrate_folder(given.pairs, board).pairs
    folds = [fit([pair for n, pair in enumerate(pairs) if n % FOLDS != fold], board) for fold in range(FOLDS)]

    print("| method | boards found again | mean px | worst pair px | median ms |\n|---|---|---|---|---|")
    for method in ("depth", "homography"):
        registrations, errors, seconds = [fold.registration(method) for fold in folds], [], []
        for n, pair in enumerate(pairs):
            _, depth, ir = read_frames(given.pairs / pair.name)
            start = time.process_time()
            _, aligned = registrations[n % FOLDS].align(depth, ir)
            seconds.append(time.process_time() - start)
            if (xy := find_corners(aligned, board)) is not None:
                errors.append(
                    np.linalg.norm(match_order(xy, pair.colour_xy, board) - pair.colour_xy, axis=1).mean()
                )
        # A registration's first frame also builds its tables.
        figures = f"{np.mean(errors):.2f} | {max(errors):.2f} | {1e3 * np.median(seconds[FOLDS:]):.0f}"
        print(f"| {method} | {len(errors)} of {len(pairs)} | {figures} |")


if __name__ == "__main__":
    main()
