"""A camera as users give it: our own keys, ROS's, OpenCV's or RealSense's, in memory or in a file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mmagri.data.parsing import number, read_json, read_yaml
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera

_NAMES = {
    "fx": ("fx",),
    "fy": ("fy",),
    "cx": ("cx", "ppx"),
    "cy": ("cy", "ppy"),
    "matrix": ("K", "k", "camera_matrix", "cameraMatrix"),
    "distortion": ("distortion", "D", "d", "distortion_coefficients", "dist_coeffs", "distCoeffs", "coeffs"),
    "model": ("distortion_model", "model"),
    "fisheye": ("fisheye_model",),
    "size_wh": ("size_wh",),
    "width": ("width", "image_width"),
    "height": ("height", "image_height"),
    "pose": ("pose",),
} | {name: (name,) for name in ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")}
_COEFFICIENTS = tuple(_NAMES)[-8:]
_KEYS = {name for names in _NAMES.values() for name in names}
_OPENCV_MODELS = (
    "plumb_bob",
    "rational_polynomial",
    "brown_conrady",
    "radtan",
    "opencv",
    "pinhole",
    "none",
    "",
)
_FISHEYE_MODELS = ("equidistant", "fisheye", "kannala_brandt4", "ftheta")


class _Loader(yaml.BaseLoader):
    def __init__(self, content: bytes) -> None:
        # OpenCV's first line is not YAML, and `ros2 topic echo` starts a second document with its last.
        super().__init__(content.replace(b"%YAML:", b"#", 1).rstrip().removesuffix(b"---"))

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases would make arrays of any size
            raise yaml.YAMLError("a camera file may hold no aliases")
        return super().compose_node(parent, index)


def read_camera(path: str | os.PathLike[str]) -> Camera:
    """From JSON or YAML: ours, a ROS calibration or camera_info, or OpenCV's FileStorage."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a camera's JSON or YAML file.")
    content = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path, _Loader)
    try:
        return _parse(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def as_camera(given: Any) -> Camera:
    """From a `Camera`, a path, a 3x3 matrix, or a mapping or message with the keys of a camera file."""
    if isinstance(given, Camera):
        return given
    return read_camera(given) if isinstance(given, str | os.PathLike) else _parse(given)


def _parse(given: Any) -> Camera:
    stated = _stated(given)
    if "matrix" in stated:
        intrinsics = _from_matrix(stated["matrix"])
    elif {"fx", "fy", "cx", "cy"} <= stated.keys():
        intrinsics = stated["fx"], stated["fy"], stated["cx"], stated["cy"]
    else:
        raise InputError(
            "The camera needs fx, fy, cx and cy in pixels, or a 3x3 matrix as K or camera_matrix."
        )
    apart = [stated.get(name, 0) for name in _COEFFICIENTS] if stated.keys() & set(_COEFFICIENTS) else ()
    size_wh = (stated["width"], stated["height"]) if {"width", "height"} <= stated.keys() else None
    camera = Camera(
        *intrinsics, stated.get("distortion", apart), stated.get("size_wh", size_wh), stated.get("pose")
    )
    model = "fisheye" if number(stated.get("fisheye", 0)) else str(stated.get("model", ""))
    model = model.lower().removeprefix("distortion.")
    # A fisheye is no pinhole even when its coefficients are all 0.
    if model not in _OPENCV_MODELS and (any(camera.distortion) or model in _FISHEYE_MODELS):
        raise InputError(
            f"The lens model {model!r:.40} is not supported. Calibrate with OpenCV's (plumb_bob in ROS), or "
            "rectify colour and depth and give the intrinsics of the rectified frames."
        )
    return camera


def _stated(given: Any) -> dict[str, Any]:
    """The values that are there, by our own names."""
    if isinstance(given, np.ndarray | list | tuple):
        return {"matrix": given}
    if not isinstance(given, Mapping):
        given = {name: getattr(given, name, None) for name in _KEYS}
    for key in given.keys() - _KEYS:
        if str(key).lower().startswith(("dist", "pose", "extrinsic")) and key != "extrinsic_parameters":
            raise InputError(f"The camera's {key!r:.40} is not understood. Name it `distortion` or `pose`.")
    found = {
        ours: given[name] for ours, names in _NAMES.items() for name in names if given.get(name) is not None
    }
    # ROS and OpenCV store an array as its rows, cols and data.
    return {key: x["data"] if isinstance(x, Mapping) and "data" in x else x for key, x in found.items()}


def _from_matrix(given: Any) -> tuple[float, float, float, float]:
    try:
        (fx, skew, cx), (zero, fy, cy), last = np.array(given, float).reshape(3, 3).tolist()
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The camera matrix must be 3x3 numbers, not {given!r:.60}.") from error
    if not fx and not fy:
        raise InputError(
            "The camera matrix has no focal length, as from an uncalibrated camera. Calibrate it."
        )
    if last != [0, 0, 1] or zero or not abs(skew) <= 1e-3 * abs(fx):
        raise InputError("The camera matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], row by row.")
    return fx, fy, cx, cy
