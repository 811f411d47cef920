"""How well `mmagri register hand-eye` recovers a known transform from rendered boards.

python benchmarks/hand_eye.py [--sets N]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from mmagri.data.poses import PoseFile
from mmagri.data.registration.boards import Board
from mmagri.data.registration.hand_eye_fitting import calibrate_hand_eye
from mmagri.geometry.camera import Camera

BOARD = Board(5, 7, 0.03)
CAMERA = Camera(600, 600, 322, 236, size_wh=(640, 480))


def draw_board(
    board: Board, board_to_camera: np.ndarray, matrix: np.ndarray, size_wh: tuple[int, int]
) -> np.ndarray:
    """Brightness from 0 to 1, antialiased and a little blurred. The board's origin is its centre."""
    squares = np.indices((board.rows + 1, board.columns + 1)).sum(axis=0) % 2
    paper = np.pad(squares, 1, constant_values=1).repeat(20, 0).repeat(20, 1).astype(np.float32)
    step_m = board.square_m / 20
    top, left = (1 - np.array(paper.shape)) / 2 * step_m
    paper_to_board = np.array([[step_m, 0, left], [0, step_m, top], [0, 0, 1]])
    finer = np.array([[3, 0, 1], [0, 3, 1], [0, 0, 1]]) @ matrix
    warp = finer @ board_to_camera[:3, [0, 1, 3]] @ paper_to_board
    drawn = cv2.warpPerspective(paper, warp, (3 * size_wh[0], 3 * size_wh[1]), borderValue=0.6)
    return cv2.GaussianBlur(cv2.resize(drawn, size_wh, interpolation=cv2.INTER_AREA), (3, 3), 0)


def transform(rotation_vector: ArrayLike, translation: ArrayLike) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), translation
    return pose


TRUE_MOUNTS = {
    "arm": transform([0.1, -0.2, 1.5], [0.035, -0.07, 0.09]),
    "fixed": transform([-1.9, 0.6, -0.4], [0.8, -0.3, 0.6]),
}


def hand_eye_poses(
    mount: str, seed: int, count: int = 16, tilt: float = 0.5
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the flange's true pose and the board's in the camera, with the camera rolled any way up."""
    random = np.random.default_rng(seed)
    holder = (
        transform([2.8, 0.3, 0], [0.5, 0.1, 0]) if mount == "arm" else transform([0, 0.2, 0], [0, 0, 0.1])
    )
    for _ in range(count):
        place = np.array([*random.uniform(-0.1, 0.1, 2), 1]) * random.uniform(0.4, 0.6)
        roll = transform([0, 0, random.uniform(-2, 2)], np.zeros(3))
        seen = transform([*random.uniform(-tilt, tilt, 2), 0], place) @ roll
        mount_to_holder = holder @ np.linalg.inv(TRUE_MOUNTS[mount] @ seen)
        yield (mount_to_holder if mount == "arm" else np.linalg.inv(mount_to_holder)), seen


def with_arm_noise(pose: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """An arm that reports its pose with errors of 0.2 mm and 0.03 degrees on each axis."""
    return pose @ transform(random.normal(0, np.radians(0.03), 3), random.normal(0, 0.0002, 3))


def write_hand_eye_set(folder: Path, board: Board, mount: str, seed: int) -> None:
    """Write `photos/`, with 4 grey levels of noise, and `poses.csv`."""
    random, rows = np.random.default_rng(seed), ["photo,x,y,z,qx,qy,qz,qw"]
    (folder / "photos").mkdir()
    for index, (arm, seen) in enumerate(hand_eye_poses(mount, seed)):
        grey = 30 + 180 * draw_board(board, seen, CAMERA.matrix, CAMERA.size_wh)
        grey += random.normal(0, 4, grey.shape)
        cv2.imwrite(str(folder / f"photos/{index}.jpg"), grey.clip(0, 255).astype(np.uint8))
        arm = with_arm_noise(arm, random)
        numbers = [*arm[:3, 3], *Rotation.from_matrix(arm[:3, :3]).as_quat()]
        rows.append(",".join([f"{index}.jpg", *(f"{x:.6f}" for x in numbers)]))
    (folder / "poses.csv").write_text("\n".join(rows) + "\n")


def mount_error(found: np.ndarray, mount: str) -> tuple[float, float]:
    """In millimetres and degrees."""
    difference = np.linalg.inv(TRUE_MOUNTS[mount]) @ found
    degrees = np.degrees(Rotation.from_matrix(difference[:3, :3]).magnitude())
    return 1000 * np.linalg.norm(difference[:3, 3]), degrees


def measure(mount: str, seed: int) -> tuple[float, ...]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_hand_eye_set(folder, BOARD, mount, seed)
        poses = PoseFile(folder / "poses.csv")
        fit = calibrate_hand_eye(folder / "photos", poses, BOARD, CAMERA, on_arm=mount == "arm")
    return *mount_error(fit.hand_eye.camera_to_mount, mount), fit.position_error_mm, fit.residuals_mm.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=10)
    seeds = range(100, 100 + parser.parse_args().sets)
    titles = ("position error, mm", "rotation error, degrees", "stated standard error, mm", "residual, mm")
    for mount in ("arm", "fixed"):
        print(f"--mount {mount}: median (worst) of {len(seeds)} sets")
        columns = np.transpose([measure(mount, seed) for seed in seeds])
        for title, values in zip(titles, columns, strict=True):
            print(f"  {title:<28}{np.median(values):.2f} ({values.max():.2f})")


if __name__ == "__main__":
    main()
