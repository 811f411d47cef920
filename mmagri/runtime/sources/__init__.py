"""Where frames come from: a photo, a folder, a video, a camera or a ROS bag."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmagri.card import Preparation, check_depth_scale
from mmagri.data.cameras import as_camera, find_camera
from mmagri.data.depth import CHANNEL_TITLES
from mmagri.data.images import list_images
from mmagri.data.poses import PoseFile
from mmagri.data.registration import load_hand_eye, load_registration
from mmagri.errors import InputError
from mmagri.runtime.sources.base import Rig, Source, SourceFrame, Topics
from mmagri.runtime.sources.files import VIDEO_SUFFIXES, Photos, Video, find_photos
from mmagri.runtime.sources.live import LiveCamera

__all__ = ["Source", "SourceFrame", "Topics", "find_photos", "open_source"]

_BAG_SUFFIXES = (".bag", ".db3", ".mcap")
_REALSENSE = re.compile(r"realsense(:(?P<device>.+))?")
_AnyPath = str | os.PathLike[str]


def open_source(
    source: _AnyPath | int,
    preparation: Preparation | None = None,
    *,
    camera: Any = None,
    registration: _AnyPath | None = None,
    poses: _AnyPath | None = None,
    hand_eye: _AnyPath | None = None,
    depth_scale: float | None = None,
    topics: Topics | None = None,
) -> Source:
    """Open `source`, with the channels that the model's `preparation` reads. Close it after use.

    An int is a camera's number, and `realsense[:SERIAL]` a RealSense. The keywords are the options of
    `mmagri predict`. Raises InputError if the source cannot be read as they ask.
    """
    path, topics = Path(str(source)), topics or Topics()
    realsense = None if path.exists() else _REALSENSE.fullmatch(str(source))
    is_device = isinstance(source, int) or realsense is not None
    if not is_device and not path.exists():
        raise InputError(
            f"{path} does not exist. Name an image, a folder, a video, a bag, a camera's number or realsense."
        )
    check_depth_scale(depth_scale)
    rig = Rig(
        preparation.channels if preparation else ("rgb",),
        depth_scale,
        None if camera is None else as_camera(camera),
        None if registration is None else load_registration(Path(registration)),
        None if poses is None else PoseFile(Path(poses)),
        None if hand_eye is None else load_hand_eye(hand_eye),
    )
    if rig.hand_eye and rig.hand_eye.on_arm != (rig.poses is not None or topics.has_poses):
        need = (
            "on the arm, so it needs the flange's poses"
            if rig.hand_eye.on_arm
            else "fixed, so it takes no poses"
        )
        raise InputError(f"{hand_eye}: this camera is {need} (--poses, --pose-topic or --robot-frame).")
    if not is_device and _is_bag(path):
        return _open_bag(path, rig, topics)
    if topics != Topics():
        raise InputError(f"{path} is not a ROS bag, so it has no topics or tf. Leave those options out.")
    if realsense:
        from mmagri.runtime.sources.realsense import RealSense

        _check_pose_keys(rig, ())
        return RealSense(realsense["device"] or "", _with_camera(rig, None))
    if is_device or (path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES):
        rig = _with_camera(rig, path.parent if (rig.poses or rig.hand_eye) and not is_device else None)
        _check_colour_only(rig, path)
        _check_pose_keys(rig, () if is_device else ("timestamp", "frame"))
        _check_intrinsics(rig)
        return LiveCamera(source, rig) if isinstance(source, int) else Video(path, rig)
    rig = _with_camera(rig, path if path.is_dir() else path.parent)
    _check_pose_keys(rig, ("source", "frame"))
    _check_intrinsics(rig)
    stored_scale = getattr(rig.registration, "depth_scale", None) or getattr(preparation, "depth_scale", None)
    return Photos(path, replace(rig, depth_scale=rig.depth_scale or stored_scale))


def _is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in _BAG_SUFFIXES
    has_storage = any(path.glob("*.db3*")) or any(path.glob("*.mcap*"))
    return has_storage and ((path / "metadata.yaml").is_file() or not list_images(path))


def _open_bag(path: Path, rig: Rig, topics: Topics) -> Source:
    """ROS fixes the units of depth, whatever the model was trained on."""
    from mmagri.runtime.sources.bag import Bag

    if rig.poses and (topics.has_poses or rig.poses.key == "source"):
        raise InputError(f"{rig.poses.path}: give a bag's poses once, and by timestamp or frame.")
    if (topics.pose_frame or topics.tf) and not topics.has_poses:
        raise InputError("--pose-frame and --tf-topic are for poses. Add --pose-topic or --robot-frame.")
    return Bag(path, _with_camera(rig, None), topics)


def _with_camera(rig: Rig, root: Path | None) -> Rig:
    """The user's camera, or else the file at the data's root, or else the registration's."""
    camera = rig.camera or (find_camera(root) if root else None)
    camera = camera or (rig.registration.camera if rig.registration else None)
    if camera is None:
        return rig
    # The rig holds the one unit that applies, so that an option overrules a file.
    depth_scale = rig.depth_scale or camera.depth_scale
    return replace(rig, camera=replace(camera, depth_scale=None), depth_scale=depth_scale)


def _check_colour_only(rig: Rig, path: Path) -> None:
    wanted = [title for channel, title in CHANNEL_TITLES.items() if channel in rig.channels]
    if wanted or rig.registration:
        need = f"the model reads {' and '.join(wanted)}" if wanted else "--registration is for depth"
        raise InputError(f"{path} gives colour only, and {need}. Use a folder or a bag that has it.")


def _check_pose_keys(rig: Rig, keys: tuple[str, ...]) -> None:
    if rig.poses is None:
        return
    if not keys:
        raise InputError(f"{rig.poses.path}: a live camera has no poses on file. Pass each from Python.")
    if rig.poses.key not in keys:
        raise InputError(
            f"{rig.poses.path} lists poses by {rig.poses.key}, which this source lacks. List them by "
            f"{' or '.join(keys)}."
        )


def _check_intrinsics(rig: Rig) -> None:
    if (rig.poses or rig.hand_eye) and rig.camera is None:
        raise InputError("Poses need intrinsics. Give them with --camera.")
