"""Hand-eye calibration: from chessboard photos and the arm's poses to the camera's place on the robot.

The camera is fixed to one end of the arm (its mount), and the board to the other (its holder). For a camera
on the arm these are the flange and the base; for a fixed camera, the base and the flange. In every photo

    mount_to_holder @ camera_to_mount @ board_to_camera == board_to_holder

The arm gives the first transform and the photo the third. The other two are constant, and are solved for:
first by Park and Martin's method, and then refined on the board's corners.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from mmagri.console import track
from mmagri.data.folder import Folder
from mmagri.data.images import read_image
from mmagri.data.poses import PoseFile
from mmagri.data.registration.boards import Board, board_pose, find_corners, to_transform
from mmagri.data.registration.hand_eye import HandEye
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera

MIN_PHOTOS = 8
FOLDS = 8
MAX_ERROR_MM = 5.0
_MIN_TURN_DEGREES = 5.0
_MAX_ANGLE_MISMATCH_DEGREES = 3.0
_MAX_SCALE_ERROR = 0.02
_OUTLIER_FACTOR, _OUTLIER_MM = 4, 2.0
_CHECK_POSES = (
    "Check --mount, and that each row is the flange's pose in the base's frame while its photo was taken."
)


@dataclass(frozen=True, eq=False)
class View:
    """One photo. The board's origin is its centre, and its z axis points away from the camera."""

    name: str
    mount_to_holder: np.ndarray
    board_to_camera: np.ndarray


class Solution(NamedTuple):
    camera_to_mount: np.ndarray
    board_to_holder: np.ndarray


@dataclass(frozen=True, eq=False)
class HandEyeFit:
    hand_eye: HandEye
    residuals_mm: np.ndarray
    """For each photo that was used, under a fit made without it."""
    position_error_mm: float
    """The standard error of the camera's position."""
    left_out: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        residuals = self.residuals_mm
        return {
            **self.hand_eye.to_json(),
            "photos": len(residuals),
            "residual_mm": {"mean": round(residuals.mean(), 2), "max": round(residuals.max(), 2)},
            "position_error_mm": round(self.position_error_mm, 2),
            "left_out": self.left_out,
        }


def calibrate_hand_eye(root: Path, poses: PoseFile, board: Board, camera: Camera, on_arm: bool) -> HandEyeFit:
    """Calibrate from the photos below `root`. Raises InputError if they do not determine the answer."""
    if poses.key != "source":
        raise InputError(
            f"{poses.path} lists poses by {poses.key}. Name each row's file in a column `photo`."
        )
    views, left_out = [], {}
    for photo in track(Folder(root).photos, "Finding the board"):
        name = photo.relative_to(root).as_posix()
        try:
            arm_pose = poses.at(name, 0, None)
            if arm_pose is None:
                raise InputError(f"{poses.path.name} has no row for it")
            mount_to_holder = arm_pose if on_arm else np.linalg.inv(arm_pose)
            views.append(View(name, mount_to_holder, _find_board(photo, board, camera)))
        except InputError as error:
            left_out[name] = str(error).removeprefix(f"{photo}: ")
    try:
        return fit_hand_eye(views, board, on_arm, left_out)
    except InputError as error:
        lines = [f"Left out {name}: {reason}" for name, reason in left_out.items()]
        raise InputError("\n".join([f"{root}: {error}", *lines[:20]])) from error


def fit_hand_eye(views: Sequence[View], board: Board, on_arm: bool, left_out: dict[str, str]) -> HandEyeFit:
    """Solve with OpenCV, and refine on the corners. Outliers are added to `left_out`."""
    corners = board.points - board.points.mean(axis=0)
    _require_determined(views)
    views = _number_corners_alike(views, board)
    solution = _refine(_solve(views), views, corners, loss="soft_l1")

    residuals = _residuals_mm(solution, views, corners)
    limit = max(_OUTLIER_FACTOR * float(np.median(residuals)), _OUTLIER_MM)
    for view, residual in zip(views, residuals, strict=True):
        if residual > limit:
            left_out[view.name] = f"it is {residual:.0f} mm from its pose: the arm moved, or the row is wrong"
    views = [view for view in views if view.name not in left_out]
    _require_determined(views)
    _check_scale(views, board)
    solution = _refine(solution, views, corners)

    residuals, position_error_mm = _cross_validate(solution, views, corners)
    if not residuals.mean() <= MAX_ERROR_MM:
        raise InputError(
            f"the residual is {residuals.mean():.1f} mm, over the limit of {MAX_ERROR_MM:g} mm. "
            f"{_CHECK_POSES} Check the intrinsics too, and that the camera and board cannot slip."
        )
    if not position_error_mm <= MAX_ERROR_MM:
        raise InputError(
            f"these poses fix the camera's position only to {position_error_mm:.1f} mm. Take more photos, "
            "nearer to the board, and turn the flange further between them."
        )
    hand_eye = HandEye(on_arm, solution.camera_to_mount)
    return HandEyeFit(hand_eye, residuals, position_error_mm, dict(sorted(left_out.items())))


def _find_board(photo: Path, board: Board, camera: Camera) -> np.ndarray:
    grey = cv2.cvtColor(read_image(photo), cv2.COLOR_BGR2GRAY)
    camera.check_frame((grey.shape[1], grey.shape[0]))
    xy = find_corners(grey, board)
    if xy is None:
        raise InputError("the board was not found")
    centre_to_corner = to_transform(np.zeros(3), board.points.mean(axis=0))
    pose = board_pose(xy, board, camera) @ centre_to_corner
    faces_away = pose[:3, 2] @ pose[:3, 3] > 0
    return pose if faces_away else pose @ np.diag([1, -1, -1, 1])


def _stack(views: Sequence[View]) -> tuple[np.ndarray, np.ndarray]:
    """Return `mount_to_holder` and `board_to_camera`, each (N, 4, 4)."""
    return np.array([x.mount_to_holder for x in views]), np.array([x.board_to_camera for x in views])


def _require_determined(views: Sequence[View]) -> None:
    if len(views) < MIN_PHOTOS:
        raise InputError(
            f"{len(views)} photo(s) are usable, and {MIN_PHOTOS} are needed. Check that --board counts the "
            "inner corners, not the squares."
        )
    # The camera's offset along a direction shows only as far as the arm swings that direction about.
    rotations = _stack(views)[0][:, :3, :3]
    swings = (rotations - rotations.mean(axis=0)).reshape(-1, 3)
    least_degrees = np.degrees(np.linalg.svd(swings, compute_uv=False)[-1] / np.sqrt(len(views)))
    if least_degrees < _MIN_TURN_DEGREES:
        raise InputError(
            "the flange turns about one axis at most, which does not determine where the camera is. Tilt "
            "it by 15 degrees or more each way, about at least two axes."
        )


def _number_corners_alike(views: Sequence[View], board: Board) -> list[View]:
    """Undo the half turns (or, for a square board, quarter turns) that the corner finder cannot tell apart.

    Between any two photos the board must have turned by the same angle as the flange.
    """
    count = 4 if board.rows == board.columns else 2
    turns = [to_transform(np.array([0, 0, 2 * np.pi * k / count]), np.zeros(3)) for k in range(count)]
    arms, boards = _stack(views)
    mismatches = np.zeros(len(views))
    # The first pass compares each photo with those before it, and the second with all.
    for is_first_pass in (True, False):
        for index in range(int(is_first_pass), len(views)):
            others = slice(index if is_first_pass else None)
            arm_angles = _angles(arms[index], arms[others])
            options = boards[index] @ turns
            errors = [np.median(np.abs(_angles(x, boards[others]) - arm_angles)) for x in options]
            boards[index], mismatches[index] = options[np.argmin(errors)], min(errors)
    if np.median(mismatches) > _MAX_ANGLE_MISMATCH_DEGREES:
        raise InputError(
            "the flange does not turn as the photos show. Check that each row belongs to its photo, and "
            "that the columns qx, qy, qz and qw are named rightly."
        )
    return [replace(view, board_to_camera=pose) for view, pose in zip(views, boards, strict=True)]


def _angles(pose: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.degrees(Rotation.from_matrix(pose[:3, :3].T @ others[:, :3, :3]).magnitude())


def _solve(views: Sequence[View]) -> Solution:
    arms, boards = _stack(views)
    parts = [list(part) for poses in (arms, boards) for part in (poses[:, :3, :3], poses[:, :3, 3:])]
    camera_to_mount = np.eye(4)
    camera_to_mount[:3, :3], camera_to_mount[:3, 3:] = cv2.calibrateHandEye(
        parts[0], parts[1], parts[2], parts[3], method=cv2.CALIB_HAND_EYE_PARK
    )
    if not np.isfinite(camera_to_mount).all() or np.linalg.det(camera_to_mount) < 0:
        raise InputError(f"no camera position fits these poses. {_CHECK_POSES}")
    estimates = arms @ camera_to_mount @ boards
    mean_rotation = Rotation.from_matrix(estimates[:, :3, :3]).mean().as_rotvec()
    return Solution(camera_to_mount, to_transform(mean_rotation, np.median(estimates[:, :3, 3], axis=0)))


def _seen_and_expected(solution: Solution, views: Sequence[View], corners: np.ndarray) -> list[np.ndarray]:
    """Return the corners in the optical frame, (N, corners, 3), by the photos and by the arm."""
    arms, seen = _stack(views)
    expected = np.linalg.inv(arms @ solution.camera_to_mount) @ solution.board_to_holder
    return [
        corners @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3] for poses in (seen, expected)
    ]


def _residuals_mm(solution: Solution, views: Sequence[View], corners: np.ndarray) -> np.ndarray:
    seen, expected = _seen_and_expected(solution, views, corners)
    return 1000 * np.linalg.norm(seen - expected, axis=2).mean(axis=1)


def _refine(start: Solution, views: Sequence[View], corners: np.ndarray, loss: str = "linear") -> Solution:
    """Minimise the angles between seen and expected corners, since a photo measures those best."""

    def moved(step: np.ndarray) -> Solution:
        camera_step, board_step = (to_transform(part[:3], part[3:]) for part in step.reshape(2, 6))
        return Solution(start.camera_to_mount @ camera_step, start.board_to_holder @ board_step)

    def errors_mrad(step: np.ndarray) -> np.ndarray:
        points = _seen_and_expected(moved(step), views, corners)
        seen, expected = (xyz / np.linalg.norm(xyz, axis=2, keepdims=True) for xyz in points)
        return 1000 * (seen - expected).ravel()

    return moved(least_squares(errors_mrad, np.zeros(12), loss=loss, max_nfev=60).x)


def _check_scale(views: Sequence[View], board: Board) -> None:
    """Measure the squares by the arm's travel. A misprinted board hardly shows in the residual."""
    arms, boards = _stack(views)
    rotations = arms[:, :3, :3]
    sights = rotations @ _solve(views).camera_to_mount[:3, :3] @ boards[:, :3, 3:]
    # The unknowns are the board's scale, the camera's position and the board's position.
    identities = np.broadcast_to(np.eye(3), rotations.shape)
    system = np.concatenate([sights, rotations, -identities], axis=2).reshape(-1, 7)
    travel = -arms[:, :3, 3].ravel()
    inverse = np.linalg.pinv(system)
    unknowns = inverse @ travel
    scale = unknowns[0]
    standard_error = np.std(system @ unknowns - travel, ddof=7) * np.linalg.norm(inverse[0])
    if abs(scale - 1) > max(_MAX_SCALE_ERROR, 4 * standard_error) and standard_error < 0.02 * scale:
        raise InputError(
            f"by the arm's travel a square is {1000 * board.square_m * scale:.3g} mm, not "
            f"{1000 * board.square_m:g} mm. Measure the printed board for --square-mm, and check the "
            "intrinsics and that x, y and z are in metres."
        )


def _cross_validate(solution: Solution, views: list[View], corners: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each photo's held-out residual, and the jackknife's standard error of the position, in mm."""
    residuals, positions = np.empty(len(views)), []
    for fold in range(FOLDS):
        others = [view for index, view in enumerate(views) if index % FOLDS != fold]
        fitted = _refine(solution, others, corners)
        residuals[fold::FOLDS] = _residuals_mm(fitted, views[fold::FOLDS], corners)
        positions.append(fitted.camera_to_mount[:3, 3])
    return residuals, 1000 * float(np.sqrt((FOLDS - 1) * np.var(positions, axis=0).sum()))
