"""From chessboard pairs to a calibration, and its error on pairs that it has not seen.

Each lens gets its focal lengths, centre, k1 and k2. The transform between the cameras is then refined through
the sensor's own depth readings. The error comes from folds, so that each pair is measured under a fit made
without it; the stored calibration uses all pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmagri.data.registration.boards import Board, Pair, board_pose, find_pairs, lens_of, to_transform
from mmagri.data.registration.calibration import Calibration
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera

MIN_PAIRS = 8
FOLDS = 5
_MIN_TILT_DEGREES = 15
_MAX_SCALE_ERROR = 0.1
_MAX_ERROR_DEPTH_PX = 2.0
"""In pixels of the depth camera, which are usually larger than the colour camera's."""
_MIN_COVERAGE = 0.5
_NO_FIT = "no camera fits these corners. Take the board in more varied poses."
# k3 swings freely wherever no board was held, and the tangential terms trade off against the centre.
_LENS_TERMS = cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST


@dataclass(frozen=True)
class Fit:
    calibration: Calibration
    """Fitted to all of `pairs`."""
    pairs: list[Pair]
    errors_px: dict[str, np.ndarray]
    """For each method (pairs, corners), each pair under a fit made without it. NaN without depth."""
    left_out: dict[str, str]

    @property
    def advice(self) -> list[str]:
        """Where the calibration rests on no measurement."""
        width, height = self.pairs[0].sizes_wh[0]
        seen = cv2.convexHull(np.vstack([pair.colour_xy for pair in self.pairs]))
        coverage = cv2.contourArea(seen) / (width * height)
        distances = [pair.distance_m for pair in self.pairs]
        advice = []
        if coverage < _MIN_COVERAGE:
            advice.append(f"The boards span {coverage:.0%} of the colour frame. Add pairs near its edges.")
        if max(distances) < 1.3 * min(distances):
            advice.append("The boards are all at about one distance. Add nearer and farther pairs.")
        return advice

    def by_distance(self) -> list[dict[str, Any]]:
        """The held-out errors of the nearest, middle and farthest third of the pairs, and then of all."""
        distances = np.array([pair.distance_m for pair in self.pairs])
        order = np.argsort(distances)
        return [
            {
                "distance_m": [round(float(distances[chosen[end]]), 3) for end in (0, -1)],
                "pairs": len(chosen),
                **{
                    method: {
                        "mean_px": round(float(np.nanmean(errors[chosen])), 2),
                        "max_px": round(float(np.nanmax(errors[chosen])), 2),
                    }
                    for method, errors in self.errors_px.items()
                },
            }
            for chosen in (*np.array_split(order, 3), order)
        ]

    def to_json(self) -> dict[str, Any]:
        return {**self.calibration.to_json(), "held_out": self.by_distance(), "left_out": self.left_out}


def calibrate_folder(root: Path, board: Board, depth_scale: float | None = None) -> Fit:
    """Calibrate from the photos below `root`, each with its `depth/` and `ir/`."""
    pairs, left_out = find_pairs(root, board, depth_scale)
    try:
        return calibrate_pairs(pairs, board, depth_scale, left_out)
    except InputError as error:
        lines = [f"Left out {name}: {reason}" for name, reason in left_out.items()]
        raise InputError("\n".join([f"{root}: {error}", *lines[:20]])) from error


def calibrate_pairs(
    pairs: Sequence[Pair], board: Board, depth_scale: float | None, left_out: dict[str, str]
) -> Fit:
    """Pairs whose two frames disagree are added to `left_out`."""
    _require_enough(pairs)
    try:
        left_out |= _find_strays(pairs, board)
        pairs = sorted(
            (pair for pair in pairs if pair.name not in left_out), key=lambda pair: pair.distance_m
        )
        _require_enough(pairs)
        calibration = fit(pairs, board, depth_scale)
        _check_poses(pairs, board, calibration.depth_camera)
        # The pairs are in order of distance, so every fold spans the whole range.
        folds = [
            fit([pair for n, pair in enumerate(pairs) if n % FOLDS != fold], board, depth_scale)
            for fold in range(FOLDS)
        ]
    except cv2.error as error:
        raise InputError(_NO_FIT) from error
    measured = [corner_errors(folds[n % FOLDS], pair) for n, pair in enumerate(pairs)]
    errors = {method: np.array([one[method] for one in measured]) for method in measured[0]}
    error_px = np.nanmean(errors["depth"])
    if not error_px < _MAX_ERROR_DEPTH_PX * _depth_pixel(calibration.colour_camera, calibration.depth_camera):
        raise InputError(
            f"held-out pairs are {error_px:.1f} px off, which is too much to use. Hold the board "
            "still and flat, and check that both cameras are the same way up and neither is mirrored."
        )
    return Fit(calibration, pairs, errors, dict(sorted(left_out.items())))


def fit(pairs: Sequence[Pair], board: Board, depth_scale: float | None = None) -> Calibration:
    colour_xy, ir_xy = [pair.colour_xy for pair in pairs], [pair.ir_xy for pair in pairs]
    colour, infrared = _fit_cameras(pairs, board)
    points = [board.points] * len(pairs)
    rotation, translation = cv2.stereoCalibrate(
        points, ir_xy, colour_xy, *lens_of(infrared), *lens_of(colour), pairs[0].sizes_wh[0]
    )[5:7]
    # Alignment goes through the sensor's readings, bias included, so the last fit does too.
    seen = infrared.pixels_to_rays(np.vstack(ir_xy)) * np.concatenate([p.depth_m for p in pairs])[:, None]
    known = np.isfinite(seen[:, 2])
    rotation_vector, translation = cv2.solvePnPRefineLM(
        seen[known],
        np.vstack(colour_xy)[known].astype(float),
        *lens_of(colour),
        cv2.Rodrigues(rotation)[0],
        translation,
    )
    homography = cv2.findHomography(np.vstack(ir_xy), np.vstack(colour_xy))[0]
    return Calibration(colour, infrared, to_transform(rotation_vector, translation), homography, depth_scale)


def corner_errors(calibration: Calibration, pair: Pair) -> dict[str, np.ndarray]:
    """By each method, how far every infrared corner lands from its colour corner, in colour pixels."""
    landed = {
        "depth": calibration.by_depth().map_points(pair.ir_xy, pair.depth_m),
        "homography": calibration.by_homography().map_points(pair.ir_xy),
    }
    return {method: np.linalg.norm(xy - pair.colour_xy, axis=1) for method, xy in landed.items()}


def _require_enough(pairs: Sequence[Pair]) -> None:
    if len(pairs) < MIN_PAIRS:
        raise InputError(
            f"{len(pairs)} pair(s) are usable, and {MIN_PAIRS} are needed. Put frames of one name in color/, "
            "depth/ and ir/, and check that --board counts the inner corners, not the squares."
        )


def _fit_cameras(pairs: Sequence[Pair], board: Board) -> list[Camera]:
    """The colour camera and the infrared one, each from its own frames."""
    cameras = []
    views = [pair.colour_xy for pair in pairs], [pair.ir_xy for pair in pairs]
    for corners, size_wh in zip(views, pairs[0].sizes_wh, strict=True):
        _, matrix, distortion, *_ = cv2.calibrateCamera(
            [board.points] * len(pairs), corners, size_wh, None, None, flags=_LENS_TERMS
        )
        (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
        try:
            cameras.append(Camera(fx, fy, cx, cy, tuple(distortion.ravel()), size_wh))
        except InputError as error:
            raise InputError(_NO_FIT) from error
    return cameras


def _find_strays(pairs: Sequence[Pair], board: Board) -> dict[str, str]:
    """Pairs that contradict most others on how the cameras are mounted. Depth plays no part in it."""
    colour, infrared = _fit_cameras(pairs, board)
    poses = [board_pose(pair.ir_xy, board, infrared) for pair in pairs]
    points = np.vstack([board.points @ pose[:3, :3].T + pose[:3, 3] for pose in poses])
    targets = np.vstack([pair.colour_xy for pair in pairs]).astype(float)
    limit_px = _MAX_ERROR_DEPTH_PX * _depth_pixel(colour, infrared)
    found, rotation_vector, translation, _ = cv2.solvePnPRansac(
        points, targets, *lens_of(colour), iterationsCount=1000, reprojectionError=limit_px / 2
    )
    mounting = to_transform(rotation_vector, translation) if found else np.eye(4)
    landed = colour.points_to_pixels(points @ mounting[:3, :3].T + mounting[:3, 3])
    errors = np.linalg.norm(landed - targets, axis=1).reshape(len(pairs), -1).mean(axis=1)
    if not np.median(errors) <= limit_px:
        raise InputError(
            "most pairs disagree on how the cameras are mounted. Check that frames of one name were taken "
            "together, that both cameras are the same way up, and that neither is mirrored."
        )
    return {
        pair.name: f"its frames are {error:.0f} px apart: the board moved, or they were not taken together"
        for pair, error in zip(pairs, errors, strict=True)
        if error > limit_px
    }


def _check_poses(pairs: Sequence[Pair], board: Board, infrared: Camera) -> None:
    poses = [board_pose(pair.ir_xy, board, infrared) for pair in pairs]
    least_normal_cosine = min(abs(one[:3, 2] @ other[:3, 2]) for one, other in combinations(poses, 2))
    if least_normal_cosine > np.cos(np.radians(_MIN_TILT_DEGREES)):
        raise InputError(
            "the board always faces one way, which hides the focal length. Tilt it in some pairs."
        )
    expected = np.array([board.points @ pose[2, :3] + pose[2, 3] for pose in poses])
    ratio = np.nanmedian(np.array([pair.depth_m for pair in pairs]) / expected)
    if abs(ratio - 1) > _MAX_SCALE_ERROR:
        raise InputError(
            f"by the depth readings a square is {1000 * board.square_m * ratio:.3g} mm, not "
            f"{1000 * board.square_m:g} mm. Check --square-mm, and --depth-scale for the depth's unit."
        )


def _depth_pixel(colour: Camera, infrared: Camera) -> float:
    """Its width in colour pixels, or 1 if it is the finer."""
    return max(colour.fx / infrared.fx, 1.0)
