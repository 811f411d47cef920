"""What the node says of itself on /diagnostics."""

import time
from collections import Counter
from statistics import fmean

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header

from mmagri.ros.pipeline import Outcome, why_no_pose


class Diagnostics:
    """The rate and the latency cover the time since the last report. The counts are the newest frame's."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.reported_at = time.monotonic()
        self._latencies_s: list[float] = []
        self._counts: Counter[str] = Counter()
        self._processed = self._refused = 0

    def add(self, outcome: Outcome, latency_s: float) -> None:
        result = outcome.result
        reasons = [skipped.reason for skipped in result.skipped]
        reasons += filter(None, map(why_no_pose, result.targets))
        self._counts = Counter(f"refused: {reason}" for reason in reasons)
        self._counts["targets"] = len(outcome.actionable)
        self._counts["unconfirmed"] = sum(target.confirmed is False for target in result.targets)
        self._latencies_s.append(latency_s)
        self._processed += 1
        self._refused += result.refused is not None

    def clear_counts(self) -> None:
        self._counts = Counter(targets=0)

    def report(self, level: bytes, message: str, received: int) -> None:
        now, latencies_s = time.monotonic(), self._latencies_s
        values = {
            "rate_hz": f"{len(latencies_s) / (now - self.reported_at):.1f}",
            "latency_ms": f"{1000 * fmean(latencies_s):.0f}" if latencies_s else "",
            "frames_received": received,
            "frames_processed": self._processed,
            "frames_refused": self._refused,
            **self._counts,
        }
        self.reported_at, self._latencies_s = now, []
        status = DiagnosticStatus(
            level=level,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: targets",
            message=message,
            hardware_id="none",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._publisher.publish(DiagnosticArray(header=header, status=[status]))
