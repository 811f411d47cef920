"""A camera as users give it: our own keys, ROS's, OpenCV's or RealSense's, in memory or in a file.

The schema is strict, since a key that is passed over may be the one that moves every target.
"""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mmagri.data.images import PHOTO_FOLDER
from mmagri.data.parsing import number, read_json, read_yaml
from mmagri.data.poses import looks_like_millimetres
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera

CAMERA_FILE = "camera.json"
_PART_OF_A_SET = re.compile(rf"train|val|valid|test|{PHOTO_FOLDER.pattern}", re.IGNORECASE)

_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_NAMES = {
    "fx": ("fx", "fl_x"),
    "fy": ("fy", "fl_y"),
    "cx": ("cx", "ppx"),
    "cy": ("cy", "ppy"),
    "matrix": ("camera_matrix", "K", "k", "cameraMatrix", "mtx"),
    "projection": ("projection_matrix", "P", "p"),
    "distortion": (
        *("distortion", "D", "d", "dist", "coeffs"),
        *("distortion_coefficients", "distortion_coeffs", "dist_coeffs", "distCoeffs"),
    ),
    "radial": ("radial_distortion",),
    "tangential": ("tangential_distortion",),
    "distortion_model": ("distortion_model", "model"),
    "camera_model": ("camera_model",),
    "fisheye": ("fisheye_model", "is_fisheye"),
    "size_wh": ("size_wh", "resolution", "image_size"),
    "width": ("width", "image_width", "w"),
    "height": ("height", "image_height", "h"),
    "depth_scale": ("depth_scale", "depth_units"),
} | {name: (name,) for name in ("pose", "binning_x", "binning_y", "roi", *_COEFFICIENTS)}
_OUR_NAME = {name: ours for ours, names in _NAMES.items() for name in names}
_WITHOUT_EFFECT = re.compile(
    r"[_#].*|header|r|rectification_matrix"  # ROS's
    r"|flags|fix_aspect_ratio|aspectratio|extrinsic_parameters|(image|grid)_points|[rt]vecs|ret"  # OpenCV's
    r"|(.*_)?(name|id|serial|number|version|firmware|date|time|timestamp|fps|rate|comments?|notes?"
    r"|description|rms|errors?|frames|views|board|square|marker|baseline|[hv]?fov|exposure|gain)(_.*)?",
    re.IGNORECASE,
)
# RealSense's variants differ from OpenCV's only in products of two small coefficients.
_OPENCV_MODEL = re.compile(
    r"plumb_bob|rational_polynomial|(inverse_|modified_)?brown_conrady|radtan|(full_)?opencv"
    r"|(simple_)?(pinhole|radial)|none|"
)
_WIDE_LENS = re.compile(r"equidistant|fish.?eye|kannala|f.?theta|omni|equirect|sphere|kb4", re.IGNORECASE)


class _Loader(yaml.BaseLoader):
    def __init__(self, content: bytes) -> None:
        # OpenCV's first line is not YAML, and `ros2 topic echo` starts a second document with its last.
        super().__init__(content.replace(b"%YAML:", b"#", 1).rstrip().removesuffix(b"---"))

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases would make arrays of any size
            raise yaml.YAMLError("a camera file may hold no aliases")
        return super().compose_node(parent, index)


def read_camera(path: str | os.PathLike[str], rectified: bool = False) -> Camera:
    """Read JSON or YAML: ours, a ROS calibration or camera_info, or OpenCV's FileStorage.

    ROS describes two images in one file. With `rectified`, the camera is that of the rectified one: it has
    the intrinsics of the projection matrix P, and no distortion. A file without P is taken as it is.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a camera's JSON or YAML file.")
    content = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path, _Loader)
    try:
        return _in_metres(_parse(content, rectified))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def as_camera(given: Any, rectified: bool = False) -> Camera:
    """Convert a `Camera`, a path, a 3x3 matrix, or a mapping or message with the keys of a camera file."""
    if isinstance(given, str | os.PathLike):
        return read_camera(given, rectified)
    return _in_metres(given if isinstance(given, Camera) else _parse(given, rectified))


def find_camera(root: Path) -> Camera | None:
    """Read the camera file in `root`, or above it where `root` is a split or a set's folder of photos."""
    for folder in (root.resolve(), *root.resolve().parents):
        if (folder / CAMERA_FILE).exists():
            return read_camera(folder / CAMERA_FILE)
        if not _PART_OF_A_SET.fullmatch(folder.name):
            break
    return None


def stated_depth_scale(root: Path) -> float | None:
    """Return the metres per unit of depth that a data folder's camera file states, if it does."""
    camera = find_camera(root)
    return camera.depth_scale if camera else None


def _in_metres(camera: Camera) -> Camera:
    if camera.pose is not None and looks_like_millimetres(camera.pose[None, :3, 3]):
        position = ", ".join(f"{value:g}" for value in camera.pose[:3, 3])
        raise InputError(
            f"The pose's position ({position}) looks like millimetres. Give it in metres, in a frame whose "
            "origin is near the robot."
        )
    return camera


def _rectified(stated: dict[str, Any]) -> dict[str, Any]:
    """Put the projection matrix, if there is one, in the place of the raw image's lens."""
    try:
        projection = np.array(stated.get("projection", [0] * 12), float).reshape(3, 4)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError("The camera's projection matrix must be 3x4 numbers.") from error
    if not projection.any():
        return stated
    kept = ("size_wh", "width", "height", "depth_scale", "pose", "binning_x", "binning_y", "roi")
    return {key: stated[key] for key in kept if key in stated} | {"matrix": projection[:, :3]}


def _parse(given: Any, rectified: bool) -> Camera:
    stated = _stated(given)
    if rectified:
        stated = _rectified(stated)
    depth_scale = number(stated["depth_scale"]) if "depth_scale" in stated else None
    if depth_scale and depth_scale >= 100:  # Open3D and TUM state units per metre
        depth_scale = 1 / depth_scale
    fx, fy, cx, cy = _intrinsics(stated)
    camera = Camera(fx, fy, cx, cy, _distortion(stated), _size(stated), stated.get("pose"), depth_scale)
    _check_lens_model(stated, camera)
    return _cropped_and_binned(camera, stated)


def _stated(given: Any) -> dict[str, Any]:
    """The values that are there, by our own names."""
    if isinstance(given, np.ndarray | list | tuple):
        return {"matrix": given}
    if not isinstance(given, Mapping):
        given = {name: getattr(given, name, None) for name in _OUR_NAME}
    stated: dict[str, Any] = {}
    for key, value in given.items():
        if value is None:
            continue
        if key not in _OUR_NAME:
            _refuse_unless_harmless(str(key), value)
            continue
        if isinstance(value, Mapping) and "data" in value:  # ROS and OpenCV store rows, cols and data
            value = value["data"]
        if _OUR_NAME[key] in stated:
            _check_agree(stated[_OUR_NAME[key]], value, f"{_NAMES[_OUR_NAME[key]][0]} (once as {key})")
        stated[_OUR_NAME[key]] = value
    return stated


def _refuse_unless_harmless(key: str, value: Any) -> None:
    """Numbers may be geometry. Text is a note, unless it names a lens."""
    is_text = isinstance(value, str) and not re.fullmatch(r"[-+\d\s.,eEx\[\]()]+", value)
    if _WITHOUT_EFFECT.fullmatch(key) or (is_text and not _WIDE_LENS.search(value)):
        return
    words = key.lower().split("_")
    likely = [name for name in _OUR_NAME if name in words and len(name) > 1]
    likely += difflib.get_close_matches(key.lower(), _OUR_NAME, cutoff=0.7)
    fix = f"Name it `{likely[0]}` if it is that" if likely else "A camera needs fx, fy, cx and cy"
    raise InputError(
        f"The camera's key {key!r:.40} is not understood. {fix}. If it has no bearing on the geometry, "
        "remove it or start its name with _."
    )


def _check_agree(first: Any, second: Any, name: str) -> None:
    try:
        agree = np.allclose(np.array(first, float).ravel(), np.array(second, float).ravel(), rtol=1e-3)
    except (TypeError, ValueError, OverflowError):
        agree = str(first) == str(second)
    if not agree:
        raise InputError(f"The camera states its {name} twice, with different values. Keep one.")


def _intrinsics(stated: dict[str, Any]) -> tuple[Any, ...]:
    names = ("fx", "fy", "cx", "cy")
    if "matrix" not in stated:
        if not stated.keys() >= set(names):
            raise InputError(
                "The camera needs fx, fy, cx and cy in pixels, or a 3x3 matrix as K or camera_matrix."
            )
        return tuple(stated[name] for name in names)
    intrinsics = _from_matrix(stated["matrix"])
    for name, value in zip(names, intrinsics, strict=True):
        _check_agree(stated.get(name, value), value, name)
    return intrinsics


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


def _distortion(stated: dict[str, Any]) -> Any:
    """In OpenCV's order, from one list, from radial and tangential lists, or from single coefficients."""
    named = {name: stated[name] for name in _COEFFICIENTS if name in stated}
    for part, initial in (("radial", "k"), ("tangential", "p")):
        for rank, value in enumerate(np.array(stated.get(part, ()), object).ravel(), start=1):
            if f"{initial}{rank}" not in _COEFFICIENTS:
                raise InputError(f"The camera's {part}_distortion has too many numbers.")
            _check_agree(named.setdefault(f"{initial}{rank}", value), value, f"{initial}{rank}")
    if "distortion" not in stated:
        return [named.get(name, 0) for name in _COEFFICIENTS] if named else ()
    listed = dict(zip(_COEFFICIENTS, np.array(stated["distortion"], object).ravel(), strict=False))
    for name, value in named.items():
        _check_agree(listed.get(name, 0), value, name)
    return stated["distortion"]


def _size(stated: dict[str, Any]) -> Any:
    size_wh = stated.get("size_wh")
    if isinstance(size_wh, str):
        size_wh = size_wh.split("x")
    if not stated.keys() & {"width", "height"}:
        return size_wh
    if not stated.keys() >= {"width", "height"}:
        raise InputError("The camera states only one of its width and height. Give both.")
    if size_wh is not None:
        _check_agree(size_wh, (stated["width"], stated["height"]), "size")
    return stated["width"], stated["height"]


def _check_lens_model(stated: dict[str, Any], camera: Camera) -> None:
    models = {key: str(stated.get(key, "")) for key in ("distortion_model", "camera_model")}
    if str(stated.get("fisheye", 0)).lower() not in ("0", "0.0", "false"):
        models["fisheye_model"] = "fisheye"
    for key, given in models.items():
        model = re.sub("[ -]", "_", given.strip().lower().removeprefix("distortion."))
        # A fisheye is no pinhole even when its coefficients are all 0.
        if not _OPENCV_MODEL.fullmatch(model) and (any(camera.distortion) or _WIDE_LENS.search(model)):
            raise InputError(
                f"The lens model {given!r:.40} in `{key}` is not supported. Calibrate with OpenCV's pinhole "
                "model (plumb_bob in ROS), or rectify colour and depth and give the rectified intrinsics."
            )


def _cropped_and_binned(camera: Camera, stated: dict[str, Any]) -> Camera:
    """ROS states the whole sensor's calibration, and then the part that is read out and how it is binned."""
    roi = stated.get("roi", {})
    if isinstance(roi, list | tuple | str):
        raise InputError(
            "The camera's roi needs x_offset, y_offset, width and height, as in ROS. Or remove it."
        )
    left, top, width, height = (
        number(roi.get(name, 0) if isinstance(roi, Mapping) else getattr(roi, name, 0))
        for name in ("x_offset", "y_offset", "width", "height")
    )
    across, down = (max(number(stated.get(name, 1)), 1) for name in ("binning_x", "binning_y"))
    size_wh = (width, height) if width and height else camera.size_wh
    return replace(
        camera,
        fx=camera.fx / across,
        fy=camera.fy / down,
        cx=(camera.cx - left) / across,
        cy=(camera.cy - top) / down,
        size_wh=size_wh and (int(size_wh[0] // across), int(size_wh[1] // down)),
    )
