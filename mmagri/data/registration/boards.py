"""Finding a chessboard's corners and its pose, in single frames and in pairs of colour and infrared."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mmagri.console import track
from mmagri.data.depth import as_plane, depth_to_metres, find_channel, read_channel
from mmagri.data.folder import Folder
from mmagri.data.images import read_image
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera

_SEARCH_SIDE_PX = 1024
_REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 0.001)


@dataclass(frozen=True)
class Board:
    columns: int
    rows: int
    """Both count inner corners."""
    square_m: float

    @property
    def points(self) -> np.ndarray:
        """(rows * columns, 3), row by row, in metres."""
        y, x = np.mgrid[: self.rows, : self.columns].reshape(2, -1) * self.square_m
        return np.column_stack([x, y, 0 * x]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Pair:
    """One pose of the board. Row n of each array is the same corner."""

    name: str
    colour_xy: np.ndarray
    ir_xy: np.ndarray
    depth_m: np.ndarray
    """The sensor's reading at each corner, or NaN."""
    sizes_wh: tuple[tuple[int, int], tuple[int, int]]
    """Of the colour and of the infrared."""

    @property
    def distance_m(self) -> float:
        return float(np.nanmedian(self.depth_m))


def find_pairs(root: Path, board: Board, depth_scale: float | None) -> tuple[list[Pair], dict[str, str]]:
    """The usable pairs below `root`, and why each of the others is left out."""
    pairs, left_out = [], {}
    for photo in track(Folder(root).photos, "Finding the board"):
        name = photo.relative_to(root).as_posix()
        try:
            pairs.append(_read_pair(name, photo, board, depth_scale))
        except InputError as error:
            left_out[name] = str(error).removeprefix(f"{photo}: ")
    usual = Counter(pair.sizes_wh for pair in pairs).most_common(1)
    left_out |= {
        pair.name: "its size differs from the others'" for pair in pairs if pair.sizes_wh != usual[0][0]
    }
    return [pair for pair in pairs if pair.name not in left_out], left_out


def read_frames(photo: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The colour, raw depth and infrared of one pose."""
    depth, ir = find_channel(photo, "depth"), find_channel(photo, "ir")
    if depth is None or ir is None:
        raise InputError(f"no file of its name in {'depth' if depth is None else 'ir'}/")
    return read_image(photo), as_plane(read_channel(depth), "depth"), as_plane(read_channel(ir), "ir")


def _read_pair(name: str, photo: Path, board: Board, depth_scale: float | None) -> Pair:
    bgr, depth, ir = read_frames(photo)
    if depth.shape != ir.shape:
        raise InputError("its depth and infrared differ in size, so they are not one camera's")
    colour_xy = find_corners(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), board)
    if colour_xy is None:
        raise InputError("the board was not found in the colour frame")
    ir_xy = find_corners(ir, board)
    if ir_xy is None:
        raise InputError("the board was not found in the infrared frame")
    ir_xy = match_order(ir_xy, colour_xy, board)
    columns, rows = np.rint(ir_xy).astype(int).T
    depth_m = depth_to_metres(depth, depth_scale)[rows, columns].astype(float)
    if np.isnan(depth_m).mean() > 0.5:
        raise InputError("most of the board has no depth reading")
    return Pair(name, colour_xy, ir_xy, depth_m, ((bgr.shape[1], bgr.shape[0]), (ir.shape[1], ir.shape[0])))


def find_corners(grey: np.ndarray, board: Board) -> np.ndarray | None:
    """float32 (rows * columns, 2), to a fraction of a pixel, from a frame (h, w) of any type and level."""
    values = np.nan_to_num(grey.astype(np.float32), posinf=0, neginf=0)
    scale = _SEARCH_SIDE_PX / max(values.shape)
    view = cv2.resize(
        values, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )
    # Infrared dims with the square of the distance, so each place is set against its surroundings.
    view = (view / (cv2.blur(view, (101, 101)) + 1e-6) * 100).clip(0, 255).astype(np.uint8)
    for find in (cv2.findChessboardCorners, cv2.findChessboardCornersSB):
        found, corners = find(view, (board.columns, board.rows))
        if found:
            break
    else:
        return None
    grid = ((corners + 0.5) / scale - 0.5).reshape(board.rows, board.columns, 2)
    spacing = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    reach = max(2, int(spacing * 0.4))
    return cv2.cornerSubPix(values, grid.reshape(-1, 1, 2), (reach, reach), (-1, -1), _REFINING).reshape(
        -1, 2
    )


def match_order(xy: np.ndarray, reference_xy: np.ndarray, board: Board) -> np.ndarray:
    """`xy` counted from the same corner as `reference_xy`, for cameras that are about the same way up."""
    grid = xy.reshape(board.rows, board.columns, 2)
    grids = [grid, grid.transpose(1, 0, 2)] if board.rows == board.columns else [grid]
    orders = [one[::down, ::across].reshape(-1, 2) for one in grids for down in (1, -1) for across in (1, -1)]
    centred = reference_xy - reference_xy.mean(axis=0)
    return np.ascontiguousarray(max(orders, key=lambda order: float((order * centred).sum())))


def board_pose(xy: np.ndarray, board: Board, camera: Camera) -> np.ndarray:
    """Return the (4, 4) transform from the board to the optical frame, given its corners (N, 2) in pixels."""
    return to_transform(*cv2.solvePnP(board.points, xy, *lens_of(camera))[1:])


def lens_of(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and the distortion, as OpenCV's functions take them."""
    return camera.matrix, np.array(camera.distortion)


def to_transform(rotation_vector: np.ndarray, translation: np.ndarray) -> np.ndarray:
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = cv2.Rodrigues(rotation_vector)[0], translation.ravel()
    return transform
