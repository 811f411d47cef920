"""Where frames come from: a photo, a folder, a video, a camera or a ROS bag."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmagri.card import Preparation
from mmagri.data.depth import CHANNEL_TITLES
from mmagri.data.images import list_images
from mmagri.errors import InputError
from mmagri.runtime.sources.base import AnyPath, Rig, Source, SourceFrame, Topics
from mmagri.runtime.sources.files import VIDEO_SUFFIXES, Photos, Video, find_photos
from mmagri.runtime.sources.live import LiveCamera

__all__ = ["Source", "SourceFrame", "Topics", "find_photos", "open_source"]

_BAG_SUFFIXES = (".bag", ".db3", ".mcap")
_REALSENSE = re.compile(r"realsense(:(?P<device>.+))?")


def open_source(
    source: AnyPath | int,
    preparation: Preparation | None = None,
    *,
    camera: Any = None,
    registration: AnyPath | None = None,
    poses: AnyPath | None = None,
    hand_eye: AnyPath | None = None,
    depth_scale: float | None = None,
    topics: Topics | None = None,
) -> Source:
    """Open `source`, with the channels that the model's `preparation` reads. Close it after use.

    An int is a camera's number, and `realsense[:SERIAL]` a RealSense. The keywords are the options of
    `mmagri predict`. Raises InputError if the source cannot be read as they ask.
    """
    topics = topics or Topics()
    channels = preparation.channels if preparation else ("rgb",)
    rig = Rig.read(channels, depth_scale, camera, registration, poses, hand_eye)
    _check_mount(rig, topics, hand_eye)

    path = Path(str(source))
    if isinstance(source, int) or not path.exists():
        return _open_device(source, rig, topics)
    if _is_bag(path):
        return _open_bag(path, rig, topics)
    _check_no_topics(path, topics)
    if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
        return _open_video(path, rig)
    return _open_photos(path, rig, preparation)


def _open_device(source: AnyPath | int, rig: Rig, topics: Topics) -> Source:
    realsense = _REALSENSE.fullmatch(str(source))
    if not realsense and not isinstance(source, int):
        raise InputError(
            f"{source} does not exist. Name an image, a folder, a video, a bag, a camera's number or "
            "realsense."
        )
    _check_no_topics(source, topics)
    if rig.poses:
        raise InputError(f"{rig.poses.path}: a live camera has no poses on file. Pass each from Python.")
    rig = rig.with_camera()
    if realsense:
        from mmagri.runtime.sources.realsense import RealSense

        return RealSense(realsense["device"] or "", rig)
    _check_colour_only(rig, source)
    _check_poses(rig, keys=())
    return LiveCamera(int(str(source)), rig)


def _open_video(path: Path, rig: Rig) -> Source:
    """A video has no depth, so only its poses need the camera file beside it."""
    rig = rig.with_camera(path.parent if rig.poses or rig.hand_eye else None)
    _check_colour_only(rig, path)
    _check_poses(rig, keys=("timestamp", "frame"))
    return Video(path, rig)


def _open_photos(path: Path, rig: Rig, preparation: Preparation | None) -> Source:
    rig = rig.with_camera(path if path.is_dir() else path.parent)
    _check_poses(rig, keys=("source", "frame"))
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
    return Bag(path, rig.with_camera(), topics)


def _check_mount(rig: Rig, topics: Topics, hand_eye: AnyPath | None) -> None:
    if rig.hand_eye is None:
        return
    has_poses = rig.poses is not None or topics.has_poses
    options = "(--poses, --pose-topic or --robot-frame)"
    if rig.hand_eye.on_arm and not has_poses:
        raise InputError(f"{hand_eye}: this camera is on the arm, so it needs the flange's poses {options}.")
    if not rig.hand_eye.on_arm and has_poses:
        raise InputError(f"{hand_eye}: this camera is fixed, so it takes no poses {options}.")
    if topics.pose_frame:
        rig.hand_eye.check_mount_frame(topics.pose_frame)


def _check_no_topics(source: AnyPath | int, topics: Topics) -> None:
    if topics != Topics():
        raise InputError(f"{source} is not a ROS bag, so it has no topics or tf. Leave those options out.")


def _check_colour_only(rig: Rig, source: AnyPath | int) -> None:
    wanted = [title for channel, title in CHANNEL_TITLES.items() if channel in rig.channels]
    if wanted or rig.registration:
        need = f"the model reads {' and '.join(wanted)}" if wanted else "--registration is for depth"
        raise InputError(f"{source} gives colour only, and {need}. Use a folder or a bag that has it.")


def _check_poses(rig: Rig, keys: tuple[str, ...]) -> None:
    """`keys` are what the source's frames can be looked up by."""
    if rig.poses and rig.poses.key not in keys:
        raise InputError(
            f"{rig.poses.path} lists poses by {rig.poses.key}, which this source lacks. List them by "
            f"{' or '.join(keys)}."
        )
    if (rig.poses or rig.hand_eye) and rig.camera is None:
        raise InputError("Poses need intrinsics. Give them with --camera.")
