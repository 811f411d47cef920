"""What happens to each frame of a source, for `mmagri predict` and the ROS node alike."""

from dataclasses import replace
from typing import Any

from mmagri.results import Instance, Result
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.sources.base import SourceFrame
from mmagri.runtime.sources.freeze import FreezeCheck
from mmagri.runtime.tracking import Tracker


class FrameProcessor:
    """Takes one source's frames in order. Photos are no stream, so two equal ones are not a frozen camera."""

    def __init__(self, predictor: Predictor, tracker: Tracker | None = None, is_stream: bool = True) -> None:
        self._predictor, self._tracker = predictor, tracker
        self._freeze = FreezeCheck() if is_stream or tracker else None

    def process(self, frame: SourceFrame) -> Result:
        """Predict, name the frame in the result, and track. Raises InputError for an unusable frame."""
        return self.finish(frame, self._predictor.detect(frame.capture))

    def finish(self, frame: SourceFrame, instances: list[Instance]) -> Result:
        """Do what `process` does once `Predictor.detect` has found the frame's instances."""
        capture = self._freeze.mark(frame.capture) if self._freeze else frame.capture
        if frame.no_xyz:
            capture = replace(capture, no_xyz=frame.no_xyz)
        result = self._predictor.find_targets(instances, capture)
        result = replace(result, source=frame.source, frame=frame.index, timestamp=frame.timestamp)
        return self._tracker.update(result, capture) if self._tracker else result


def result_line(frame: SourceFrame, result: Result) -> dict[str, Any]:
    """Return one line of `results.jsonl`: the result, and the camera's pose if it has one."""
    camera = frame.capture.camera
    if camera is None or camera.pose is None:
        return result.to_json()
    return result.to_json() | {"pose": camera.pose.tolist()}
