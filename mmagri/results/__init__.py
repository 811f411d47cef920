"""What a model says about one frame, in the pixels of the upright source image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from mmagri.errors import InputError
from mmagri.masks import Mask, SoftMask

SCORE_FLOOR = 0.05
"""The faintest instances that count: as obstacles, for AP, and in the choice of a threshold."""
_INSTANCE_DETAILS = ("truss", "main_stem")
"""The keys of a target's `details` that index the result's instances."""


@dataclass(frozen=True)
class CutPoint:
    """A place on a stalk that the plant model marks for cutting."""

    xy: tuple[float, float]
    junction_xy: tuple[float, float]
    """Where the stalk leaves its main stem."""
    truss_xy: tuple[float, float]
    """On a peduncle, where the centre of its truss is."""
    score: float
    """From 0 to 1, and not calibrated."""

    @classmethod
    def of(cls, points_xy: np.ndarray, score: float) -> "CutPoint":
        """Build one from its three points (3, 2), in the order of the fields."""
        xy, junction_xy, truss_xy = ((x, y) for x, y in points_xy.tolist())
        return cls(xy, junction_xy, truss_xy, score)

    def moved(self, by_xy: Sequence[float]) -> "CutPoint":
        return self.of(np.add([self.xy, self.junction_xy, self.truss_xy], by_xy), self.score)


@dataclass(frozen=True)
class Instance:
    label: str
    score: float
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2."""
    mask: Mask | None = None
    """None from a model that gives boxes only."""
    details: dict[str, Any] = field(default_factory=dict)
    """What the job saw of it in the frame, as plain data."""
    soft_mask: SoftMask | None = field(default=None, compare=False, repr=False)
    """The probability of its class around it, from a model that gives one."""
    novelty: float = field(default=0.0, compare=False, repr=False)
    """How unlike the training photos its whole frame is, from a model that measures that."""
    cut_points: tuple[CutPoint, ...] = field(default=(), compare=False, repr=False)
    """The places on it that a plant model marks."""

    @property
    def region(self) -> Mask:
        """Its mask, or its filled box if it has none."""
        return self.mask or Mask.of_box(self.box)

    def score_at(self, xy: Sequence[float] | np.ndarray) -> float:
        """Return how sure the model is of this instance at a point on it or just beside it."""
        return self.score if self.soft_mask is None else self.soft_mask.at(xy)


Predictions = Sequence[Sequence[Instance]]
"""For each photo, its instances down to the score floor."""


@dataclass(frozen=True)
class Target:
    """A place to act."""

    kind: str
    instance: int
    """Index of the instance that the point lies on."""
    xy: tuple[float, float]
    direction: tuple[float, float] | None = None
    """For a cut: the unit vector along the stalk, away from the plant. The blade closes across it."""
    xyz: tuple[float, float, float] | None = None
    """In metres, in the result's `xyz_frame`."""
    junction: tuple[float, float] | None = None
    """For a pruning cut: where the lateral is taken to leave the stem."""
    details: dict[str, Any] = field(default_factory=dict)
    """The job's other facts about it, as plain data."""
    direction_xyz: tuple[float, float, float] | None = None
    """`direction` in space, as a unit vector in the result's `xyz_frame`."""
    no_xyz: str | None = None
    """Why `xyz` is None."""
    id: int | None = None
    """On a stream: the same for as long as the target is followed."""
    confirmed: bool | None = None
    """On a stream: whether enough frames have shown it."""
    score: float | None = None
    """From 0 to 1: the calibrated chance that acting on it is right."""
    orientation: tuple[float, float, float, float] | None = None
    """The tool's, as a unit quaternion (x, y, z, w) in `xyz_frame`. Its z axis is the way in, and for a cut
    its x axis is `direction_xyz`."""
    junction_xyz: tuple[float, float, float] | None = None
    """`junction` in metres, in `xyz_frame`."""


@dataclass(frozen=True)
class Skipped:
    """A target that was refused, and why."""

    kind: str
    instance: int
    reason: str
    xy: tuple[float, float] | None = None
    """Where it would have been, if it got as far as having a point."""


@dataclass(frozen=True)
class Result:
    size: tuple[int, int]
    """Width, height."""
    instances: list[Instance] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    """What the job says of the whole frame, as plain data."""
    source: str | None = None
    frame: int = 0
    timestamp: float | None = None
    xyz_frame: Literal["camera", "robot"] | None = None
    """The camera's optical frame, or the robot's where the camera has a pose. None without depth."""
    no_measurement: str | None = None
    """Why the frame says nothing new about the crop: it is blank, or it repeats an earlier one."""
    refused: str | None = None
    """Why the whole frame gets no target, such as a scene that is unlike the training photos."""
    faint: list[Instance] = field(default_factory=list, compare=False, repr=False)
    """The instances that `without_faint` took out. A tracked cut still keeps off them."""
    classes: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """All that the model knows, so that a class has the same colour and id in every frame."""
    draw_job: Callable[[np.ndarray, "Result"], None] | None = field(default=None, compare=False, repr=False)
    """Adds the marks of the model's job, such as a spray plan, to the picture of `plot`."""

    def without_faint(self, threshold: float) -> "Result":
        """Return this result without the instances under `threshold`, but for those that a cut names."""
        kept = {index for index, instance in enumerate(self.instances) if instance.score >= threshold}
        for cut in self.targets:
            if cut.kind == "cut":
                kept.add(cut.instance)
                kept.update(cut.details[key] for key in _INSTANCE_DETAILS if key in cut.details)
        new_index = {old: new for new, old in enumerate(sorted(kept))}
        targets = []
        for target in self.targets:
            if target.instance in kept:
                named = {x: new_index[target.details[x]] for x in _INSTANCE_DETAILS if x in target.details}
                details = target.details | named
                targets.append(replace(target, instance=new_index[target.instance], details=details))
        skipped = [replace(x, instance=new_index[x.instance]) for x in self.skipped if x.instance in kept]
        instances = [self.instances[index] for index in new_index]
        faint = [instance for index, instance in enumerate(self.instances) if index not in kept]
        return replace(self, instances=instances, faint=faint, targets=targets, skipped=skipped)

    def plot(self, bgr: np.ndarray) -> np.ndarray:
        """Return a copy of the frame, uint8 BGR (height, width, 3), with this result drawn on it."""
        from mmagri.results.drawing import draw_result

        width, height = self.size
        if not isinstance(bgr, np.ndarray) or bgr.dtype != np.uint8 or bgr.shape != (height, width, 3):
            raise InputError(
                f"plot() takes the frame that the model saw: uint8 BGR of shape ({height}, {width}, 3)."
            )
        picture = draw_result(bgr, self)
        if self.draw_job:
            self.draw_job(picture, self)
        return picture

    def to_supervision(self) -> Any:
        """Return the instances, in the same order, as `supervision.Detections`. It needs that library.

        `class_id` indexes `classes`. Beside instances with masks, one without a mask gets its filled box.
        """
        from mmagri.results.detections import to_supervision

        return to_supervision(self)

    def to_json(self) -> dict[str, Any]:
        """One line of `results.jsonl`."""
        return {
            "source": self.source,
            "frame": self.frame,
            "timestamp": self.timestamp,
            "size": list(self.size),
            "xyz_frame": self.xyz_frame,
            "no_measurement": self.no_measurement,
            "refused": self.refused,
            "instances": [
                {
                    "label": instance.label,
                    "score": instance.score,
                    "box": list(instance.box),
                    "mask": None if instance.mask is None else instance.mask.to_rle(self.size),
                    "details": instance.details,
                }
                for instance in self.instances
            ],
            "targets": [vars(target) | {"details": dict(target.details)} for target in self.targets],
            "skipped": [dict(vars(skipped)) for skipped in self.skipped],
            "summary": self.summary,
        }
