"""Steady targets: ids that last, smoothed points, and confirmation over several frames.

Each frame takes four steps:

1. Carry. Each track is moved to the new frame, by the camera's pose or by optical flow, so that only a
   target's own jitter is smoothed and a pan adds no lag.
2. Match. A target near a track takes its id. It agrees with the track if its point, direction, class and
   depth are all close. One that disagrees keeps the id but moves no later point, unless the change lasts.
3. Confirm. Each agreeing detection counts one up, and each miss one down. Frames that never came, and blank
   or frozen ones, are misses.
4. Smooth. The point and the orientation move part of the way to each detection, but never out of the mask
   nor beyond the margin with which the tool was checked.
"""

import cmath
import copy
import math
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.geometry.safe_moves import move_safely
from mmagri.geometry.tool import MARGIN_DEGREES, as_quaternion
from mmagri.jobs.placing import Xyz, as_xyz
from mmagri.masks import Mask
from mmagri.results import Result, Skipped, Target
from mmagri.runtime.finished import DONE, FAILED, FinishedTargets, Place
from mmagri.runtime.frame_clock import FrameClock
from mmagri.runtime.motion import View, find_motion
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.sources.freeze import FreezeCheck

CONFIRM_FRAMES = 3
LOST_AFTER_FRAMES = 3
"""After so many missed frames in a row, a target has to be confirmed anew."""
MEMORY_FRAMES = 15
ROBOT_MEMORY_FRAMES = 300
"""For a target that was confirmed in the robot's frame, from which the arm may look away."""
_GAIN = 0.3
_FREE_TURN_DEGREES = 15
_FEWEST_PEERS = 3
_AGREEING_SHARE, _GATE_SHARE = 0.0125, 0.04
"""Of the frame's long side."""
_AGREEING_COSINE = math.cos(math.radians(30))
_AGREEING_M, _AGREEING_RANGE_SHARE = 0.01, 0.02
_DEPTH_CHANGE_SHARE = 0.1
"""Without poses, by this much a target may come nearer between two frames."""


@dataclass(eq=False)
class _Track:
    """One reading of a target. A detection that disagrees starts a second one under the same id."""

    kind: str
    label: str
    view: View
    """The frame in whose pixels `xy` and `direction` are."""
    xy: np.ndarray
    seen_xy: np.ndarray
    """Its last detection, in the pixels of that frame."""
    direction: complex | None
    tolerance_px: float
    depth_m: float | None = None
    xyz: np.ndarray | None = None
    """Kept in the robot's frame only."""
    orientation: Rotation | None = None
    """A cut's, in the robot's frame if `xyz` is there, and otherwise in the camera's."""
    id: int = -1
    hits: int = 1
    depth_hits: int = 0
    """Agreeing detections less misses: all of them, and those with `xyz`."""
    misses: int = 0
    was_confirmed: bool = False
    followed_frames: int = MEMORY_FRAMES
    """For so many misses it is carried along in the picture."""
    coasting_xy: np.ndarray | None = None
    """Where it would be had it moved as the other targets did, for when its own flow goes astray."""
    step_xy: np.ndarray | None = None
    """Its last movement between two detections, which stands in where there are no others."""
    guesses_xy: list[np.ndarray] = field(default_factory=list)
    """Where it is expected in the newest frame, the best guess first. Empty if its motion is not known."""


class Tracker:
    """Call it as you would the model, with one camera's frames in order.

    It reports the targets of this frame and no others, each with its `id` and `confirmed`.
    `mark_done`, `mark_failed` and `reset` may be called from another thread.
    """

    def __init__(self, model: Predictor, confirm_frames: int = CONFIRM_FRAMES) -> None:
        if not model.job.tracks_targets:
            raise InputError(f"The {model.card.job} job's targets hold for one frame, and are not tracked.")
        if not isinstance(confirm_frames, int) or confirm_frames < 1:
            raise InputError(f"confirm_frames is {confirm_frames}. Give a whole number of 1 or more.")
        self.model, self.confirm_frames = model, confirm_frames
        self._tracks: list[_Track] = []
        self._next_id = 0
        self._finished = FinishedTargets()
        self._lock = threading.RLock()
        self._size_wh = (0, 0)
        self._has_had_depth = False
        self._freeze, self._clock = FreezeCheck(), FrameClock()
        # The times of calls vary with the computer's load, so only a long pause between them is a gap.
        self._wall_clock = FrameClock(shortest_interval_s=0.5)

    def __call__(
        self,
        bgr: np.ndarray,
        depth: np.ndarray | None = None,
        ir: np.ndarray | None = None,
        camera: Any = None,
        timestamp: float | None = None,
    ) -> Result:
        """Predict and track one frame. `timestamp` is its capture time in seconds, and by default is now."""
        capture = Capture.from_raw(bgr, depth, ir, camera, self.model.card.preparation.depth_scale)
        self._has_had_depth |= depth is not None
        if self._has_had_depth and depth is None:
            capture = replace(capture, no_xyz="the depth has dropped out")
        if timestamp is None:
            with self._lock:
                self._lose(self._wall_clock.tick(time.monotonic(), is_measured=True))
        return self.update(replace(self.model.predict(capture), timestamp=timestamp), capture)

    def update(self, result: Result, capture: Capture) -> Result:
        """Return the model's `result` for `capture`, steadied. The time is that of either, if it has one."""
        with self._lock:
            return self._without_marked(self._update(result, capture))

    def mark_done(self, target_id: int) -> None:
        """Never offer this target again: from now on it is in `skipped`. Raises InputError if it is unknown.

        With poses its place is remembered until `reset`. Without them it is followed in the picture, for as
        long as it is not out of sight for `ROBOT_MEMORY_FRAMES`.
        """
        self._mark(target_id, DONE)

    def mark_failed(self, target_id: int) -> None:
        """Do as `mark_done` does, but give the failure as the reason in `skipped`."""
        self._mark(target_id, FAILED)

    def reset(self) -> None:
        """Forget every target, marked ones too. Ids are not used again, so a late mark hits no new target."""
        with self._lock:
            self._tracks, self._finished = [], FinishedTargets()

    def continue_from(self, other: "Tracker") -> None:
        """Take over another tracker's ids and marks. Its targets have to be confirmed anew."""
        with self._lock, other._lock:
            self._tracks = [replace(track, hits=0, depth_hits=0) for track in other._tracks]
            self._next_id, self._size_wh = other._next_id, other._size_wh
            self._finished = copy.deepcopy(other._finished)

    def _mark(self, target_id: int, reason: str) -> None:
        with self._lock:
            is_followed = any(track.id == target_id for track in self._tracks)
            if not is_followed and target_id not in self._finished.last_places:
                raise InputError(
                    f"No target with the id {target_id!r} is being followed. Without the camera's poses, "
                    "mark a target before the arm hides it."
                )
            self._finished.add(target_id, reason)

    def _without_marked(self, result: Result) -> Result:
        targets, skipped = [], list(result.skipped)
        for target in result.targets:
            reason = self._finished.reason_for(target.id, target.kind, self.model.job.fixed_point(target))
            if reason:
                skipped.append(Skipped(target.kind, target.instance, reason, target.xy))
            else:
                targets.append(target)
        return replace(result, targets=targets, skipped=skipped)

    def _update(self, result: Result, capture: Capture) -> Result:
        no_measurement = self._freeze.mark(capture).no_measurement
        seconds = capture.timestamp if result.timestamp is None else result.timestamp
        self._lose(self._clock.tick(seconds, is_measured=no_measurement is None))
        if no_measurement:
            targets = [replace(x, id=self._last_id(x), confirmed=False) for x in result.targets]
            return replace(result, targets=targets, no_measurement=no_measurement)
        if capture.size_wh != self._size_wh:
            self._tracks, self._size_wh = [], capture.size_wh
        if not self._tracks and not result.targets:
            return result
        view = View(capture.bgr)
        self._carry(view, capture.camera)
        detections = [
            _detection(target, self.model.job.fixed_point(target), result, view, capture.camera)
            for target in result.targets
        ]
        stalks = [result.instances[x.instance].mask if x.direction else None for x in result.targets]
        seen = self._assign(detections, stalks)
        targets = [
            self._report(target, track, result, capture.camera)
            for target, track in zip(result.targets, seen, strict=True)
        ]
        self._remember_places(seen)
        self._forget(seen)
        return replace(result, targets=targets)

    def _remember_places(self, seen: list[_Track]) -> None:
        for track in seen:
            if track.was_confirmed and track.xyz is not None:
                self._finished.remember(track.id, Place(track.kind, as_xyz(track.xyz), self._next_id))

    def _carry(self, view: View, camera: Camera | None) -> None:
        """A track whose motion is not known keeps its old view, and so outlasts a dark or blurred frame."""
        by_view: dict[View, list[_Track]] = {}
        for track in self._tracks:
            track.guesses_xy = []
            if camera is not None and camera.pose is not None and track.xyz is not None:
                point = camera.pose[:3, :3].T @ (track.xyz - camera.pose[:3, 3])
                track.guesses_xy = list(camera.points_to_pixels(point)) if point[2] > 0 else []
            if track.misses <= track.followed_frames:
                by_view.setdefault(track.view, []).append(track)
            else:
                track.view = view  # it is known by its xyz alone, so let the old frame go
        for old_view, tracks in by_view.items():
            motion = find_motion(old_view, view, np.array([track.xy for track in tracks]))
            steps = motion.own_xy - [track.xy for track in tracks]
            steps = steps[np.isfinite(steps[:, 0]) & [not track.misses for track in tracks]]
            shared_step = np.median(steps, axis=0) if len(steps) >= _FEWEST_PEERS else None
            for track, own, common in zip(tracks, motion.own_xy, motion.common_xy, strict=True):
                guesses = [xy for xy in (own, common) if math.isfinite(xy[0])]
                step = track.step_xy if shared_step is None else shared_step
                if guesses and step is not None:
                    track.coasting_xy = (track.xy if track.coasting_xy is None else track.coasting_xy) + step
                    guesses.insert(math.isfinite(own[0]), track.coasting_xy)
                track.guesses_xy += guesses
                if track.guesses_xy:
                    track.xy, track.view = track.guesses_xy[0], view
                    track.direction = track.direction and track.direction * cmath.rect(1, motion.turn)

    def _assign(self, detections: list[_Track], stalks: list[Mask | None]) -> list[_Track]:
        """Each detection's track. Pairs that agree go first, and no id is given twice.

        A cut that has moved along its stalk, whose mask is in `stalks`, is still that stalk's cut.
        """
        points = [detection.xy.tolist() for detection in detections]
        pairs = []
        for track in self._tracks:
            xy, guesses = track.xy.tolist(), [guess.tolist() for guess in track.guesses_xy or [track.xy]]
            for index, (detection, stalk) in enumerate(zip(detections, stalks, strict=True)):
                distance = min(math.dist(points[index], guess) for guess in guesses)
                is_on_stalk = stalk is not None and stalk.contains(xy)
                if not (distance <= detection.tolerance_px * _GATE_SHARE / _AGREEING_SHARE or is_on_stalk):
                    continue
                is_close = distance <= detection.tolerance_px
                if _may_be(track, detection, is_close or is_on_stalk):
                    agrees = is_close and _agrees(track, detection)
                    pairs.append((not agrees, track.hits < self.confirm_frames, distance, index, track))
        chosen: dict[int, _Track] = {}
        taken: set[int] = set()
        for disagrees, _, _, index, track in sorted(pairs, key=lambda pair: pair[:4]):
            if index not in chosen and track.id not in taken:
                taken.add(track.id)
                detections[index].id = track.id
                chosen[index] = detections[index] if disagrees else self._absorb(track, detections[index])
        for index, detection in enumerate(detections):
            if index not in chosen:
                detection.id, chosen[index] = self._next_id, detection
                self._next_id += 1
            if chosen[index] is detection:
                self._tracks.append(detection)
        return [chosen[index] for index in range(len(detections))]

    def _absorb(self, track: _Track, detection: _Track) -> _Track:
        most = 2 * self.confirm_frames
        track.step_xy = (detection.xy - track.seen_xy) / (track.misses + 1)
        track.seen_xy, track.coasting_xy = detection.xy, None
        track.hits, track.misses = min(track.hits + 1, most), 0
        gain = max(1 / track.hits, _GAIN)
        guess = min(track.guesses_xy or [detection.xy], key=lambda xy: math.dist(xy, detection.xy))
        track.xy, track.view = guess + gain * (detection.xy - guess), detection.view
        if track.direction and detection.direction:
            blend = track.direction + gain * (detection.direction - track.direction)
            track.direction = blend / abs(blend)
        if detection.depth_m is None:
            track.depth_hits = max(track.depth_hits - 1, 0)
            return track
        track.depth_m, track.depth_hits = detection.depth_m, min(track.depth_hits + 1, most)
        gain = max(1 / track.depth_hits, _GAIN)
        is_same_frame = (track.xyz is None) == (detection.xyz is None)
        if is_same_frame and track.orientation is not None and detection.orientation is not None:
            track.orientation = _turn_towards(track.orientation, detection.orientation, share=gain)
        else:
            track.orientation = detection.orientation
        track.xyz = _blend(track.xyz, detection.xyz, gain)
        return track

    def _report(self, target: Target, track: _Track, result: Result, camera: Camera | None) -> Target:
        """A target with `xyz` is confirmed only once that too has been seen often enough."""
        hits = track.hits if target.xyz is None else min(track.hits, track.depth_hits)
        confirmed = hits >= self.confirm_frames
        track.was_confirmed |= confirmed
        fixed_xyz = self.model.job.fixed_point(target)
        xyz = track.xyz - fixed_xyz + target.xyz if fixed_xyz and track.xyz is not None else None
        steady: dict[str, Any] = {"id": track.id, "confirmed": confirmed}
        if target.direction and track.direction:
            steady["direction"] = track.direction.real, track.direction.imag
        if target.orientation and track.orientation is not None:
            # A tool was checked only within a margin of this frame's pose, and an unposed camera may turn.
            is_free = track.xyz is not None and not getattr(self.model.job.settings, "tool_size_mm", None)
            limit = _FREE_TURN_DEGREES if is_free else MARGIN_DEGREES
            turned = _turn_towards(Rotation.from_quat(target.orientation), track.orientation, 1, limit)
            steady["orientation"] = as_quaternion(turned)
            steady["direction_xyz"] = as_xyz(turned.as_matrix()[:, 0])
        return replace(move_safely(target, result, camera, track.xy, xyz), **steady)

    def _last_id(self, target: Target) -> int | None:
        """The id that a target of a frozen frame had when that frame was new."""
        for track in self._tracks:
            if track.kind == target.kind and math.dist(track.seen_xy, target.xy) <= track.tolerance_px:
                return track.id
        return None

    def _lose(self, frame_count: int) -> None:
        """Count frames that never came, or that showed nothing, as misses. A short break is let pass."""
        if frame_count >= LOST_AFTER_FRAMES:
            self._forget([], frame_count)

    def _forget(self, seen: list[_Track], frame_count: int = 1) -> None:
        kept, seen_ids = list(seen), {track.id for track in seen}
        for track in self._tracks:
            if track in seen:
                continue
            track.misses += frame_count
            track.hits, track.depth_hits = max(track.hits - 1, 0), max(track.depth_hits - 1, 0)
            if track.misses >= LOST_AFTER_FRAMES:
                track.hits = track.depth_hits = 0
            if track.id in self._finished.reasons and track.xyz is None:
                track.followed_frames = ROBOT_MEMORY_FRAMES  # the arm that works on it hides it for long
            is_anchored = track.was_confirmed and track.xyz is not None
            is_replaced = not track.hits and track.id in seen_ids
            kept_frames = ROBOT_MEMORY_FRAMES if is_anchored else track.followed_frames
            if track.misses <= kept_frames and not is_replaced:
                kept.append(track)
        self._tracks = kept


def _detection(target: Target, xyz: Xyz | None, result: Result, view: View, camera: Camera | None) -> _Track:
    instance = result.instances[target.instance]
    x1, y1, x2, y2 = instance.box
    # The centre of a large fruit or truss wanders more than a cut may.
    tolerance_px = max(
        _AGREEING_SHARE * max(result.size), 0 if target.direction else 0.12 * min(x2 - x1, y2 - y1)
    )
    direction = complex(*target.direction) if target.direction else None
    xy = np.array(target.xy, float)
    track = _Track(target.kind, instance.label, view, xy, xy, direction, tolerance_px)
    if xyz is not None:
        track.depth_m, track.depth_hits = xyz[2], 1
        if camera is not None and camera.pose is not None:
            track.xyz = np.array(xyz)
            track.depth_m = float(camera.pose[:3, 2] @ (track.xyz - camera.pose[:3, 3]))
        if target.direction_xyz and target.orientation:  # an approach follows the line of sight
            track.orientation = Rotation.from_quat(target.orientation)
    return track


def _may_be(track: _Track, detection: _Track, is_close: bool) -> bool:
    """Whether a detection near a track can have its id. Laterals across a stem are near, but opposed."""
    if track.misses > track.followed_frames:
        is_placed = track.xyz is not None and detection.xyz is not None
        return track.kind == detection.kind and is_placed and _agrees_in_space(track, detection)
    return track.kind == detection.kind and (is_close or _cosine(track, detection) > 0)


def _agrees(track: _Track, detection: _Track) -> bool:
    return (
        track.label == detection.label
        and _cosine(track, detection) > _AGREEING_COSINE
        and _agrees_in_space(track, detection)
    )


def _agrees_in_space(track: _Track, detection: _Track) -> bool:
    if track.depth_m is None or detection.depth_m is None:
        return True
    if track.xyz is None or detection.xyz is None:
        return abs(track.depth_m - detection.depth_m) <= _DEPTH_CHANGE_SHARE * detection.depth_m
    return math.dist(track.xyz, detection.xyz) <= max(_AGREEING_M, _AGREEING_RANGE_SHARE * detection.depth_m)


def _cosine(track: _Track, detection: _Track) -> float:
    return (
        (track.direction * detection.direction.conjugate()).real
        if track.direction and detection.direction
        else 1
    )


def _blend(old: np.ndarray | None, new: np.ndarray | None, gain: float) -> np.ndarray | None:
    return new if old is None or new is None else old + gain * (new - old)


def _turn_towards(start: Rotation, goal: Rotation, share: float, max_degrees: float = 180) -> Rotation:
    """Turn `start` by a `share` of the shortest way to `goal`, but by no more than `max_degrees`."""
    whole_way = (goal * start.inv()).as_rotvec()
    degrees = math.degrees(math.hypot(*whole_way))
    if share * degrees > max_degrees:
        share = max_degrees / degrees
    return Rotation.from_rotvec(share * whole_way) * start
