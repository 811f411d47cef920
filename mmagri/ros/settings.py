"""The node's own settings. Each is a ROS parameter of the same name."""

import re
from typing import Annotated, ClassVar

from pydantic import Field

from mmagri.runtime.sources.ros_topics import NO_TOPIC
from mmagri.runtime.tracking import CONFIRM_FRAMES
from mmagri.settings import Settings, between

JOB_PREFIX = "job."
READ_ONLY = ("colour_topic", "depth_topic", "ir_topic", "info_topic")
_SHORTEST_AGE_S, _LONGEST_AGE_S = 0.8, 3.0


class NodeSettings(Settings):
    title: ClassVar[str] = "The node's parameters"

    enabled: bool = Field(True, description="Whether frames are processed. The service ~/enable sets it.")
    colour_topic: str = Field(
        "/camera/camera/color/image_raw", description="Colour images: compressed if it ends in /compressed."
    )
    depth_topic: str = Field(
        "/camera/camera/aligned_depth_to_color/image_raw", description="Aligned depth images, or none."
    )
    ir_topic: str = Field(NO_TOPIC, description="Aligned infrared images, for a model that reads them.")
    info_topic: str = Field("", description="Camera info. By default the one beside the colour topic.")
    camera: str = Field("", description="A file of intrinsics, which takes the place of camera info.")
    registration: str = Field("", description="From `mmagri register calibrate`, for unaligned depth.")
    depth_scale: Annotated[float, between(1e-6, 1)] | None = Field(
        None, description="Metres per unit of depth. By default integers are millimetres and floats metres."
    )
    sync_ms: Annotated[float, between(0, 1000)] = Field(
        20.0, description="How far apart the stamps of one frame's images may be."
    )
    max_age_s: Annotated[float, between(0.01, 600)] | None = Field(
        None,
        description="Targets are withdrawn once their frame is this old. By default it follows the model's "
        "speed, from 0.8 to 3 s.",
    )
    target_frame: str = Field("", description="The tf frame of the poses. By default the optical frame.")
    hand_eye: str = Field("", description="A file from `mmagri register hand-eye`.")
    mount_frame: str = Field("", description="The tf frame that hand_eye is for. By default the file's.")
    score_threshold: Annotated[float, between(0, 1)] | None = Field(
        None, description="By default the one chosen on val."
    )
    confirm_frames: Annotated[int, between(1, 1000)] = Field(
        CONFIRM_FRAMES, description="Detections that confirm a target."
    )

    def age_limit_s(self, frame_s: float) -> float:
        """Return how old targets may get, for a model that takes `frame_s` for each frame.

        A target is one such time old when it is published, and two when the next replaces it. The third is
        for the camera's own delay. The upper bound keeps a computer that crawls from offering stale targets.
        """
        return self.max_age_s or min(max(3 * frame_s, _SHORTEST_AGE_S), _LONGEST_AGE_S)

    @property
    def image_topics(self) -> dict[str, str]:
        """The topics in use, by channel: `colour`, and perhaps `depth` and `ir`."""
        planes = {"depth": self.depth_topic, "ir": self.ir_topic}
        return {"colour": self.colour_topic} | {key: x for key, x in planes.items() if x != NO_TOPIC}

    @property
    def camera_info_topic(self) -> str:
        return self.info_topic or re.sub("[^/]*(/compressed)?$", "camera_info", self.colour_topic, count=1)
