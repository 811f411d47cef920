"""A RealSense camera through its SDK, with the camera's own intrinsics, alignment and depth unit."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmagri.data.cameras import as_camera
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.runtime.sources import live
from mmagri.runtime.sources.base import Rig, Source, SourceFrame
from mmagri.runtime.sources.realsense_bag import extrinsics_matrix, reprojection

_LEFT_INFRARED = 1
_RATES = (30, 15, 10, 6, 5)
"""Frames a second. The lower ones are for large frames and for USB 2."""


class RealSense(Source):
    """`device` is a serial number, a recording for the SDK to play back, or empty for the first camera."""

    def __init__(self, device: str, rig: Rig) -> None:
        try:
            import pyrealsense2 as rs
        except ImportError as error:
            raise InputError(
                f"A RealSense needs its SDK ({error}). Run `pip install pyrealsense2`."
            ) from error
        super().__init__(rig)
        self._rs = rs
        self.is_live = not Path(device).is_file()
        self.path = None if self.is_live else Path(device)
        self.name = self.path.name if self.path else f"realsense{device}"
        self._pipeline = rs.pipeline()
        try:
            config = self._request_one_rate(device) if self.is_live else self._request(device, fps=0)
            self._playback = None
            if not self.is_live:  # before it starts, or it would run ahead and drop frames
                self._playback = config.resolve(self._pipeline).get_device().as_playback()
                self._playback.set_real_time(False)
            profile = self._pipeline.start(config)
        except RuntimeError as error:
            raise InputError(
                f"The RealSense {device} cannot be started with colour and depth ({error}). Check its cable "
                "or file, and that no other program uses it."
            ) from error
        self._is_started = True
        try:
            self._describe(profile)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._is_started:
            self._is_started = False
            with suppress(RuntimeError):  # an unplugged camera cannot be stopped, and was reported already
                self._pipeline.stop()

    def _request_one_rate(self, device: str) -> Any:
        """Left to itself the SDK may run the colour faster than the depth, and frames would lack depth."""
        for fps in _RATES:
            config = self._request(device, fps)
            if config.can_resolve(self._pipeline):
                return config
        raise RuntimeError("no camera offers both at one rate and at this size")

    def _request(self, device: str, fps: int) -> Any:
        rs, camera = self._rs, self.rig.camera
        config = rs.config()
        if not self.is_live:
            config.enable_device_from_file(device, repeat_playback=False)
        elif device:
            config.enable_device(device)
        width, height = (camera and camera.size_wh) or (0, 0)  # 0 takes the camera's default
        config.enable_stream(rs.stream.color, width, height, rs.format.rgb8, fps)
        config.enable_stream(rs.stream.depth, 0, 0, rs.format.z16, fps)
        if "ir" in self.rig.channels:
            config.enable_stream(rs.stream.infrared, _LEFT_INFRARED, 0, 0, rs.format.any, fps)
        return config

    def _describe(self, profile: Any) -> None:
        rs, rig, device = self._rs, self.rig, profile.get_device()
        colour = profile.get_stream(rs.stream.color).as_video_stream_profile()
        depth = profile.get_stream(rs.stream.depth).as_video_stream_profile()
        camera, registration = as_camera(colour.get_intrinsics()), rig.registration
        if "ir" in rig.channels and not registration:  # the SDK aligns depth alone
            extrinsics = depth.get_extrinsics_to(colour)
            depth_to_colour = extrinsics_matrix(extrinsics.rotation, extrinsics.translation)
            registration = reprojection(as_camera(depth.get_intrinsics()), camera, depth_to_colour)
        depth_scale = rig.depth_scale or device.first_depth_sensor().get_depth_scale()
        self.rig = replace(
            rig, camera=rig.camera or camera, registration=registration, depth_scale=depth_scale
        )
        self.fps = colour.fps()
        self.remarks.append(f"Colour: {colour.width()}x{colour.height()}. Depth unit: {depth_scale:.3g} m.")

    def _frames(self) -> Iterator[SourceFrame]:
        """The pipeline holds one set of frames, the newest, so results never fall behind."""
        sdk_align = None if self.rig.registration else self._rs.align(self._rs.stream.color)
        align = self.rig.aligner()
        first_number, last_number = None, None
        while frames := self._wait():
            number = frames.get_color_frame().frame_number
            if number == last_number:  # the pipeline fills a gap in one stream with its last frame
                continue
            first_number, last_number = number if first_number is None else first_number, number
            try:
                capture = self._capture(sdk_align.process(frames) if sdk_align else frames, align)
            except InputError as error:
                self.report(f"{self.name}, frame {number - first_number}: {error}")
                continue
            seconds, no_xyz = self._seconds(frames.get_color_frame()), None
            if abs(self._seconds(frames.get_depth_frame()) - seconds) > 0.75 / self.fps:
                no_xyz = "the depth image is not of the same moment"
                if "depth" in self.rig.channels:
                    continue
                capture = replace(capture, depth_m=None)
            yield SourceFrame(capture, self.name, number - first_number, round(seconds, 6), no_xyz)

    def _wait(self) -> Any:
        """The next set of frames, or None at a recording's end or when the camera has gone silent."""
        deadline = time.monotonic() + live.SILENCE_S
        while time.monotonic() < deadline:
            has_ended = self._playback and self._playback.current_status() == self._rs.playback_status.stopped
            try:
                has_come, frames = self._pipeline.try_wait_for_frames(200)
            except RuntimeError:  # it was unplugged
                break
            if has_come:
                return frames
            if has_ended:
                return None
        self.report(f"{self.name} gives no more frames. Check its cable.")
        return None

    def _capture(self, frames: Any, align: Any) -> Capture:
        bgr = cv2.cvtColor(np.asarray(frames.get_color_frame().get_data()), cv2.COLOR_RGB2BGR)
        ir = None
        if "ir" in self.rig.channels:
            ir = np.asarray(frames.get_infrared_frame(_LEFT_INFRARED).get_data())
        depth, ir = align(np.asarray(frames.get_depth_frame().get_data()), ir)
        return Capture.from_raw(bgr, depth, ir, self.rig.camera, self.rig.depth_scale)

    @staticmethod
    def _seconds(frame: Any) -> float:
        return frame.timestamp / 1000
