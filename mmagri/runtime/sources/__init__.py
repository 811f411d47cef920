"""Where frames come from: a photo, a folder, a video, a camera or a ROS bag."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmagri.card import Preparation, check_depth_scale
from mmagri.data.cameras import as_camera
from mmagri.data.depth import CHANNEL_TITLES
from mmagri.data.images import PHOTO_FOLDER, list_images
from mmagri.data.poses import PoseFile
from mmagri.data.registration import load_registration
from mmagri.errors import InputError
from mmagri.runtime.sources.base import Rig, Source, SourceFrame
from mmagri.runtime.sources.files import VIDEO_SUFFIXES, Photos, Video, find_photos
from mmagri.runtime.sources.live import LiveCamera
from mmagri.runtime.sources.ros_topics import Topics

__all__ = ["Source", "SourceFrame", "Topics", "find_photos", "open_source"]

CAMERA_FILE = "camera.json"
_BAG_SUFFIXES = (".bag", ".db3", ".mcap")
_PART_OF_A_SET = re.compile(rf"train|val|valid|test|{PHOTO_FOLDER.pattern}", re.IGNORECASE)
_AnyPath = str | os.PathLike[str]


def open_source(
    source: _AnyPath | int,
    preparation: Preparation | None = None,
    *,
    camera: Any = None,
    registration: _AnyPath | None = None,
    poses: _AnyPath | None = None,
    depth_scale: float | None = None,
    topics: Topics | None = None,
) -> Source:
    """The frames of `source`, with the channels that the model's `preparation` reads. Close it after use.

    An int is a camera's number. The keywords are those of `mmagri predict`.
    """
    path, topics = Path(str(source)), topics or Topics()
    is_live = isinstance(source, int)
    if not is_live and not path.exists():
        raise InputError(
            f"{path} does not exist. Name an image, a folder, a video, a bag or a camera's number."
        )
    check_depth_scale(depth_scale)
    rig = Rig(
        preparation.channels if preparation else ("rgb",),
        depth_scale,
        None if camera is None else as_camera(camera),
        None if registration is None else load_registration(Path(registration)),
        None if poses is None else PoseFile(Path(poses)),
    )
    if not is_live and _is_bag(path):
        from mmagri.runtime.sources.bag import Bag

        if rig.poses and (topics.pose or topics.robot_frame or rig.poses.key == "source"):
            raise InputError(f"{poses}: give a bag's poses once, and by timestamp or frame.")
        # ROS fixes the units of depth, whatever the model was trained on.
        return Bag(path, _with_camera(rig, None), topics)
    if topics != Topics():
        raise InputError(f"{path} is not a ROS bag, so it has no topics or tf. Leave those options out.")
    if is_live or (path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES):
        rig = _with_camera(rig, path.parent if rig.poses and not is_live else None)
        _check_colour_only(rig, path)
        _check_poses(rig, () if is_live else ("timestamp", "frame"))
        return LiveCamera(source, rig) if isinstance(source, int) else Video(path, rig)
    rig = _with_camera(rig, path if path.is_dir() else path.parent)
    _check_poses(rig, ("source", "frame"))
    stored_scale = getattr(rig.registration, "depth_scale", None) or getattr(preparation, "depth_scale", None)
    return Photos(path, replace(rig, depth_scale=depth_scale or stored_scale))


def _is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in _BAG_SUFFIXES
    has_storage = any(path.glob("*.db3*")) or any(path.glob("*.mcap*"))
    return has_storage and ((path / "metadata.yaml").is_file() or not list_images(path))


def _with_camera(rig: Rig, root: Path | None) -> Rig:
    """The user's camera, or else the file at the data's root, or else the registration's."""
    if rig.camera is None and root:
        for folder in (root.resolve(), *root.resolve().parents):
            if (folder / CAMERA_FILE).exists():
                return replace(rig, camera=as_camera(folder / CAMERA_FILE))
            if not _PART_OF_A_SET.fullmatch(folder.name):
                break
    return replace(rig, camera=rig.camera or (rig.registration.camera if rig.registration else None))


def _check_colour_only(rig: Rig, path: Path) -> None:
    wanted = [title for channel, title in CHANNEL_TITLES.items() if channel in rig.channels]
    if wanted or rig.registration:
        need = f"the model reads {' and '.join(wanted)}" if wanted else "--registration is for depth"
        raise InputError(f"{path} gives colour only, and {need}. Use a folder or a bag that has it.")


def _check_poses(rig: Rig, keys: tuple[str, ...]) -> None:
    if rig.poses is None:
        return
    if not keys:
        raise InputError(f"{rig.poses.path}: a live camera has no poses on file. Pass each from Python.")
    if rig.poses.key not in keys:
        raise InputError(
            f"{rig.poses.path} lists poses by {rig.poses.key}, which this source lacks. List them by "
            f"{' or '.join(keys)}."
        )
    if rig.camera is None:
        raise InputError(f"{rig.poses.path}: poses need intrinsics. Give them with --camera.")
