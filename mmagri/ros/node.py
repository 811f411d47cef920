"""The node. The executor's thread receives images and watches the clock, and a worker runs the model.

So targets are withdrawn on time even while the model hangs.
"""

import math
import re
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median_low
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType, JumpThreshold
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header, Int32
from std_srvs.srv import SetBool, Trigger

from mmagri.card import ModelCard
from mmagri.errors import InputError
from mmagri.geometry.trajectory import pose_matrix
from mmagri.jobs import job_class
from mmagri.ros.inbox import Arrival, Inbox
from mmagri.ros.outputs import Diagnostics, Outputs
from mmagri.ros.pipeline import Pipeline
from mmagri.ros.settings import JOB_PREFIX, READ_ONLY, NodeSettings
from mmagri.runtime.predictor import Opened
from mmagri.runtime.sources.ros_messages import frame_name, stamp_of, transform_numbers
from mmagri.runtime.tracking import Tracker

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
RUNNING = "Running."
_WATCH_S = 0.1
_REPORT_S = 1.0
_MARKS_QUEUE = 100
_TF_WAIT_S = 0.1
"""An arm's joint states may arrive after the image of the same time."""
_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class TargetNode(Node):
    """Raises InputError if its parameters cannot be used. Call `close` before shutting rclpy down."""

    def __init__(self, models: Sequence[Opened]) -> None:
        # Any name gets as far as our own check, which says what is allowed.
        super().__init__(
            "mmagri", allow_undeclared_parameters=True, automatically_declare_parameters_from_overrides=True
        )
        self._models, self._transforms = models, Transforms(self)
        self._outputs, self._diagnostics = Outputs(self), Diagnostics(self)
        self._values = _declare_parameters(self, models[0][0])
        self._pipeline = self._build_pipeline(self._values)
        settings = self._pipeline.settings

        self._lock = threading.RLock()
        """Guards the status and the publishers, so that no result follows its own withdrawal."""
        self._level, self._message = (WARN, "Waiting for frames.") if settings.enabled else (OK, "Disabled.")
        self._frame_times_s: deque[float] = deque(maxlen=5)
        self._expires_at = time.monotonic() + self._max_age_s()
        self._working_since: float | None = None
        self._fault, self._fault_until = "", 0.0
        """Why the last frame gave no targets, and until when that is news."""
        self._heard_at = dict.fromkeys(settings.image_topics, -math.inf)
        self._optical_frame, self._is_closed = "", False
        self._info: CameraInfo | None = None

        self._inbox = Inbox(settings.image_topics.keys() - {"colour"}, settings.sync_ms / 1000)
        for channel, topic in settings.image_topics.items():
            kind = CompressedImage if re.search("/compressed(Depth)?$", topic) else Image
            self.create_subscription(kind, topic, partial(self._on_image, channel), qos_profile_sensor_data)
        self.create_subscription(
            CameraInfo, settings.camera_info_topic, self._on_info, qos_profile_sensor_data
        )
        self.create_service(SetBool, "~/enable", self._on_enable)
        self.create_service(Trigger, "~/reset", self._on_reset)
        for topic, mark in (("~/done", Tracker.mark_done), ("~/failed", Tracker.mark_failed)):
            self.create_subscription(Int32, topic, partial(self._on_mark, mark), _MARKS_QUEUE)
        self.add_on_set_parameters_callback(self._on_parameters)
        # Simulated time stops with its bag, and the targets must go then too.
        self.create_timer(_WATCH_S, self._watch, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._withdraw(WARN, "The node has stopped.")
        self._worker.join(timeout=2)
        self.destroy_node()

    # On the executor's thread

    def _build_pipeline(self, values: dict[str, Any]) -> Pipeline:
        pipeline = Pipeline(self._models, *_split_parameters(values), self._transforms.look_up)
        if pipeline.settings.target_frame:
            self._transforms.listen()
        return pipeline

    def _on_image(self, channel: str, message: Image | CompressedImage) -> None:
        self._heard_at[channel] = time.monotonic()
        if channel == "colour":
            self._optical_frame = frame_name(message.header.frame_id)
        self._inbox.add(channel, stamp_of(message, self._now_s()), message)

    def _on_info(self, message: CameraInfo) -> None:
        self._info = message

    def _on_enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        outcome = self.set_parameters_atomically([Parameter("enabled", value=request.data)])
        response.success, response.message = outcome.successful, outcome.reason
        return response

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        """A change withdraws the targets, since the new settings might have refused them."""
        values = self._values | {parameter.name: parameter.value for parameter in parameters}
        if values == self._values:
            return SetParametersResult(successful=True)
        try:
            self._restart(values)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _on_mark(self, mark: Callable[[Tracker, int], None], message: Int32) -> None:
        try:
            if self._pipeline.tracker is None:
                raise InputError("This job's targets are not tracked, so none can be marked.")
            mark(self._pipeline.tracker, message.data)
            self._restart(self._values)
        except InputError as error:
            self.get_logger().error(str(error))

    def _on_reset(self, _request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            self._restart(self._values, forgets=True)
            response.success = True
        except InputError as error:
            response.message = str(error)
        return response

    def _restart(self, values: dict[str, Any], forgets: bool = False) -> None:
        """Withdraw the targets and go on with a new pipeline, so that the frame in hand is not published."""
        pipeline = self._build_pipeline(values)
        pipeline.continue_from(self._pipeline)
        if forgets and pipeline.tracker:
            pipeline.tracker.reset()
        with self._lock:
            self._values, self._pipeline = values, pipeline
            self._inbox.sync_s = pipeline.settings.sync_ms / 1000
            self._expires_at = time.monotonic() + self._max_age_s()
            self._withdraw(OK, "Starting again." if pipeline.settings.enabled else "Disabled.")

    def _watch(self) -> None:
        with self._lock:
            now = time.monotonic()
            is_due = now - self._diagnostics.reported_at >= _REPORT_S
            is_stale = self._pipeline.settings.enabled and now > self._expires_at
            if is_stale and (is_due or self._level != ERROR):
                self._withdraw(ERROR, self._why_stale(now))
            elif is_due and self._message != RUNNING:
                self._withdraw(self._level, self._message)  # again, for a subscriber that came late
            elif is_due:
                self._report(OK, RUNNING)

    def _why_stale(self, now: float) -> str:
        settings = self._pipeline.settings
        # The targets' age counts from the capture, so the topic has been silent for less than that.
        for channel, topic in settings.image_topics.items():
            if now - self._heard_at[channel] > self._max_age_s() / 2:
                return f"No images are coming on {topic}."
        if now < self._fault_until:
            return self._fault
        if self._working_since is not None:
            return f"The model is too slow for max_age_s, which is {self._max_age_s():.2g} s."
        return f"No images on {' and '.join(settings.image_topics.values())} match within sync_ms."

    # On the worker's thread

    def _work(self) -> None:
        while not self._is_closed:
            arrival, pipeline = self._inbox.take(timeout_s=0.2), self._pipeline
            if arrival is None or not pipeline.settings.enabled:
                continue
            self._working_since = time.monotonic()
            try:
                self._process(arrival, pipeline)
            except InputError as error:
                self._fail(pipeline, str(error))
            except (
                Exception
            ) as error:  # the robot must hear of a fault of ours, and the next frame may be fine
                self.get_logger().error(traceback.format_exc(), throttle_duration_sec=10)
                self._fail(pipeline, f"{type(error).__name__}: {error}")
            self._working_since = None

    def _process(self, arrival: Arrival, pipeline: Pipeline) -> None:
        max_age_s, age_s = self._max_age_s(), self._now_s() - arrival.seconds
        if abs(age_s) > max_age_s:
            raise InputError(
                f"A frame's stamp is {abs(age_s):.1f} s {'behind' if age_s > 0 else 'ahead of'} the node's "
                "clock. Synchronise the clocks, or for a bag set use_sim_time and play it with --clock."
            )
        began_at = time.monotonic()
        captured_at = began_at - max(age_s, 0)
        outcome = pipeline.process(arrival, self._info)
        stamp = arrival.colour.header.stamp
        with self._lock:
            self._frame_times_s.append(time.monotonic() - began_at)
            if pipeline is not self._pipeline or self._is_closed:
                return
            latency_s = time.monotonic() - captured_at
            if latency_s > max_age_s:
                raise InputError(f"A frame took {latency_s:.1f} s, and max_age_s is {max_age_s:.2g}.")
            if outcome.result.no_measurement:
                raise InputError(f"The frame is not used: {outcome.result.no_measurement}.")
            self._outputs.publish(outcome, Header(stamp=stamp, frame_id=outcome.frame_id), max_age_s)
            self._expires_at = captured_at + max_age_s
            self._diagnostics.add(outcome, latency_s)
            if self._message != RUNNING:
                self._report(OK, RUNNING)
        self._outputs.publish_picture(outcome, arrival.colour.header)

    def _fail(self, pipeline: Pipeline, reason: str) -> None:
        with self._lock:
            if pipeline is self._pipeline and not self._is_closed:
                self._fault, self._fault_until = reason, time.monotonic() + 2 * _REPORT_S
                if self._level != ERROR:
                    self._withdraw(ERROR, reason)

    # On both, holding the lock

    def _withdraw(self, level: bytes, reason: str) -> None:
        frame_id = self._pipeline.target_frame or self._optical_frame
        self._outputs.withdraw(Header(stamp=self.get_clock().now().to_msg(), frame_id=frame_id), reason)
        self._diagnostics.clear_counts()
        self._report(level, reason)

    def _report(self, level: bytes, message: str) -> None:
        if message != self._message and level == ERROR:
            self.get_logger().error(message)
        elif message != self._message:
            self.get_logger().info(message)
        self._level, self._message = level, message
        self._diagnostics.report(level, message, self._inbox.received)

    def _max_age_s(self) -> float:
        """The median lets neither one frame that hung, nor a first one that was compiled, raise the limit."""
        with self._lock:
            return self._pipeline.settings.age_limit_s(median_low(self._frame_times_s or [0.0]))

    def _now_s(self) -> float:
        return self.get_clock().now().nanoseconds / 1e9


class Transforms:
    """Subscribes to tf only once it is needed, since a busy /tf costs a Python node much of a core."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._listener: Any = None

    def listen(self) -> None:
        if self._listener is None:
            try:
                import tf2_ros
            except ImportError as error:
                raise InputError(f"target_frame needs tf2_ros, which ROS's ros-base has: {error}") from error
            self._buffer, self._error = tf2_ros.Buffer(), tf2_ros.TransformException
            self._listener = tf2_ros.TransformListener(self._buffer, self._node)
            # When a bag starts again, tf would refuse its transforms as older than those that it holds.
            back = JumpThreshold(min_forward=None, min_backward=Duration(seconds=-1), on_clock_change=True)
            self._on_jump = self._node.get_clock().create_jump_callback(
                back, post_callback=lambda _jump: self._buffer.clear()
            )

    def look_up(self, target_frame: str, source_frame: str, stamp: Any) -> np.ndarray:
        """Return the (4, 4) transform at the capture time. It waits, so the executor must not call it."""
        try:
            found = self._buffer.lookup_transform(
                target_frame, source_frame, Time.from_msg(stamp), timeout=Duration(seconds=_TF_WAIT_S)
            )
        except self._error as error:
            raise InputError(f"tf has no transform from {source_frame} to {target_frame}: {error}") from error
        return pose_matrix(transform_numbers(found))


def run_node(models: Sequence[Opened], ros_arguments: Sequence[str]) -> None:
    """Run until Ctrl-C or SIGTERM. rclpy's own handlers would end ROS before the targets are withdrawn."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _frame: signals.append(number))
    try:
        rclpy.init(args=["mmagri", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS cannot start with the arguments {' '.join(ros_arguments)}: {error}") from error
    try:
        node, executor = TargetNode(models), SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not signals:
                executor.spin_once()
        finally:
            node.close()
    except InvalidTopicNameException as error:
        raise InputError(str(error)) from error
    finally:
        rclpy.shutdown()


def _declare_parameters(node: Node, card: ModelCard) -> dict[str, Any]:
    """Declare every setting, and return the values that the user gave.

    The node has declared those already, so that a misspelt name is returned too, and can be refused.
    """
    given = {
        name: parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if not name.startswith(_ROS_OWN)
    }
    for name in given:
        node.undeclare_parameter(name)
    # Dynamic typing lets `1` stand for 1.0, and lets a setting be unset. pydantic checks the values.
    for name, field in NodeSettings.model_fields.items():
        descriptor = ParameterDescriptor(
            description=field.description, dynamic_typing=True, read_only=name in READ_ONLY
        )
        node.declare_parameter(name, field.default, descriptor)
    for name in job_class(card.job).settings_class.model_fields:
        descriptor = ParameterDescriptor(description="Unset, the model's own holds.", dynamic_typing=True)
        node.declare_parameter(JOB_PREFIX + name, None, descriptor)
    return given


def _split_parameters(values: Mapping[str, Any]) -> tuple[NodeSettings, dict[str, Any]]:
    """Return the node's settings, and those of the job that replace the model's. Raises InputError."""
    own: dict[str, Any] = {}
    job: dict[str, Any] = {}
    for name, value in values.items():
        # `ros2 param dump` writes an unset parameter as null, which ROS reads back as text.
        is_unset = value is None or (isinstance(value, str) and value == "null")
        if is_unset or name.startswith(_ROS_OWN):
            continue
        if name.startswith(JOB_PREFIX):
            job[name.removeprefix(JOB_PREFIX)] = value.tolist() if hasattr(value, "tolist") else value
        else:
            own[name] = value
    return NodeSettings.parse(own), job
