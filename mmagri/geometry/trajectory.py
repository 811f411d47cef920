"""Poses over time, and ROS's tree of them. A pose is (4, 4), from a child frame to its parent, in metres."""

from bisect import bisect_left, insort
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

MAX_GAP_S = 0.5
"""Across a longer gap an arm may have been anywhere."""
_SAME_TIME_S = 0.002
_CLOCK_RESET_S = 1.0
_KEPT_POSES = 3000

Numbers = Sequence[float]
"""x, y, z, qx, qy, qz, qw."""


def is_pose(numbers: Numbers) -> bool:
    return bool(np.isfinite(numbers).all() and abs(np.linalg.norm(numbers[3:]) - 1) < 0.01)


def pose_matrix(numbers: Numbers) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(numbers[3:]).as_matrix(), numbers[:3]
    return pose


class Trajectory:
    """
    >>> path = Trajectory([(0.0, (0, 0, 0, 0, 0, 0, 1)), (0.2, (1, 0, 0, 0, 0, 0, 1))])
    >>> path.at(0.05)[:3, 3].tolist(), path.at(0.3)
    ([0.25, 0.0, 0.0], None)
    """

    def __init__(self, stamped: Sequence[tuple[float, Numbers]] = ()) -> None:
        self._stamped = sorted(stamped, key=_time)

    def add(self, seconds: float, numbers: Numbers) -> None:
        """For a stream: only the latest poses are kept, and none from before a clock was set back."""
        if self._stamped and seconds < self._stamped[-1][0] - _CLOCK_RESET_S:
            self._stamped.clear()
        insort(self._stamped, (seconds, numbers), key=_time)
        del self._stamped[:-_KEPT_POSES]

    def reaches(self, seconds: float) -> bool:
        return bool(self._stamped) and self._stamped[-1][0] >= seconds

    def at(self, seconds: float) -> np.ndarray | None:
        """Interpolated, and never extrapolated. None where the pose is not known."""
        index = bisect_left(self._stamped, seconds, key=_time)
        around = self._stamped[max(index - 1, 0) : index + 1]
        if not around or not all(is_pose(numbers) for _, numbers in around):
            return None
        (began, first), (ended, last) = around[0], around[-1]
        if not 0 < ended - began <= MAX_GAP_S + _SAME_TIME_S:
            stood_still = ended > began and np.allclose(first, last, rtol=0, atol=1e-4)
            if stood_still or abs(seconds - began) <= _SAME_TIME_S:
                return pose_matrix(first)
            return pose_matrix(last) if abs(seconds - ended) <= _SAME_TIME_S else None
        share = (seconds - began) / (ended - began)
        start, end = Rotation.from_quat(first[3:]), Rotation.from_quat(last[3:])
        turned = start * Rotation.from_rotvec(share * (start.inv() * end).as_rotvec())
        place = (1 - share) * np.array(first[:3]) + share * np.array(last[:3])
        return pose_matrix([*place, *turned.as_quat()])


def _time(stamped: tuple[float, Numbers]) -> float:
    return stamped[0]


class FrameTree:
    """Named frames, each fixed to its parent or moving against it, as in tf."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        self._links: dict[str, Trajectory | Numbers] = {}

    @property
    def frames(self) -> list[str]:
        return sorted({*self._parents, *self._parents.values()})

    def add(self, parent: str, child: str, numbers: Numbers, seconds: float | None = None) -> None:
        """Without a time, the link is fixed."""
        link = self._links.get(child) if self._parents.get(child) == parent else None
        self._parents[child] = parent
        if seconds is None:
            self._links[child] = numbers
        elif isinstance(link, Trajectory):
            link.add(seconds, numbers)
        else:
            self._links[child] = Trajectory([(seconds, numbers)])

    def remove(self, child: str) -> None:
        """Forget the link from `child` to its parent, if there is one."""
        self._parents.pop(child, None)
        self._links.pop(child, None)

    def joins(self, source: str, target: str) -> bool:
        return self._route(source, target) is not None

    def reaches(self, source: str, target: str, seconds: float) -> bool:
        """Whether later poses can no longer change the answer for this time."""
        route = self._route(source, target)
        return route is not None and all(
            link.reaches(seconds) for link in route[0] + route[1] if isinstance(link, Trajectory)
        )

    def pose(self, source: str, target: str, seconds: float) -> np.ndarray | None:
        """What takes points from the frame `source` to `target`, or None if that is not known."""
        if (route := self._route(source, target)) is None:
            return None
        to_ancestor = [np.eye(4), np.eye(4)]
        for side, links in enumerate(route):
            for link in links:
                if isinstance(link, Trajectory):
                    step = link.at(seconds)
                else:
                    step = pose_matrix(link) if is_pose(link) else None
                if step is None:
                    return None
                to_ancestor[side] = step @ to_ancestor[side]
        return np.linalg.solve(to_ancestor[1], to_ancestor[0])

    def _route(self, source: str, target: str) -> list[list[Trajectory | Numbers]] | None:
        """The links from each of the two up to their nearest common ancestor."""
        lines = self.ancestry(source), self.ancestry(target)
        common = next((frame for frame in lines[0] if frame in lines[1]), None)
        if common is None:
            return None
        return [[self._links[frame] for frame in line[: line.index(common)]] for line in lines]

    def ancestry(self, frame: str) -> list[str]:
        """Return `frame`, its parent, and so on up to the root."""
        line = [frame]
        while line[-1] in self._parents and self._parents[line[-1]] not in line:
            line.append(self._parents[line[-1]])
        return line
