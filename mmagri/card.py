"""What checkpoints and bundles say about their model. A stored format: see docs/formats.md."""

import math
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError
from scipy.special import expit, logit
from typing_extensions import Self

from mmagri.errors import InputError
from mmagri.roles import PEDUNCLE, TRUSS

FORMAT_VERSION = 3
MAX_INPUT_SIDE = 8192
MAX_REACH_M = 20
"""A greater distance in a setting was given in centimetres or millimetres."""
CHANNELS = ("rgb", "depth", "ir")
SCALE_FIX = "Give the metres per unit with --depth-scale: 0.001 for mm, 0.0001 for 0.1 mm, 1 for metres."

Output = Literal["dense", "boxes", "roi_masks", "full_masks", "semantic", "plant"]
ScoreCalibration = tuple[float, float]
"""The slope and the intercept of a line between the logits of a raw score and of its calibrated chance."""
UNCALIBRATED: ScoreCalibration = (1.0, 0.0)


@dataclass(frozen=True)
class Preparation:
    """How a BGR frame becomes the network's input."""

    long_side: int
    short_side: int
    """The frame is scaled, keeping its shape, to the largest size that fits both sides."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """On the 0-255 scale, in the network's channel order."""
    rgb: bool
    size_divisor: int = 32
    """The input is padded with zeros, right and below, to a multiple of this."""
    channels: tuple[str, ...] = ("rgb",)
    """What the network reads: `rgb`, then `depth` and `ir` if it does."""
    depth_scale: float | None = None
    """Metres per unit of depth. None takes integers as millimetres and floats as metres."""
    depth_mean_std: tuple[float, float] = (1.0, 1.0)
    """Of 1 / metres."""
    ir_mean_std: tuple[float, float] = (1.0, 1.0)
    """Of the square root of the sensor's values."""

    def __post_init__(self) -> None:
        sides = (self.long_side, self.short_side, self.size_divisor)
        if not all(isinstance(side, int) and 0 < side <= MAX_INPUT_SIDE for side in sides):
            raise InputError(f"The sizes in `preparation` must be whole numbers from 1 to {MAX_INPUT_SIDE}.")
        if len(self.mean) != 3 or len(self.std) != 3 or min(self.std) <= 0:
            raise InputError("The model's `mean` and `std` need three values each, and `std` positive ones.")
        if self.channels != ("rgb", *(name for name in CHANNELS[1:] if name in self.channels)):
            raise InputError(f"The channels are rgb, then depth and ir if wanted, and not {self.channels}.")
        check_depth_scale(self.depth_scale)
        for pair in (self.depth_mean_std, self.ir_mean_std):
            if len(pair) != 2 or not all(0 < value < math.inf for value in pair):
                raise InputError(f"A channel's mean and deviation must be two positive numbers, not {pair}.")

    @property
    def input_channels(self) -> int:
        """The planes of the network's input: three of colour, then one for each other channel."""
        return 2 + len(self.channels)


@dataclass(frozen=True)
class JobCard:
    """The fields of a `ModelCard` that differ when the same network does another job."""

    job: str | None
    job_settings: dict[str, Any]
    score_threshold: float
    cut_threshold: float
    cut_calibration: ScoreCalibration

    @classmethod
    def of(cls, card: "ModelCard") -> Self:
        return cls(**{own.name: getattr(card, own.name) for own in fields(cls)})


@dataclass(frozen=True)
class ModelCard:
    """To add a field, give it a type and a default: files that were written without it get the default."""

    classes: tuple[str, ...]
    output: Output
    preparation: Preparation
    config: dict[str, Any]
    """The training config as plain data."""
    job: str | None = None
    """None for a model that finds instances and no targets."""
    roles: tuple[tuple[str, str], ...] = ()
    """(class, role) pairs."""
    job_settings: dict[str, Any] = field(default_factory=dict)
    renames: tuple[tuple[str, str], ...] = ()
    """(name in the label files, class) pairs."""
    drops: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    """Classes of the training data that this model did not learn."""
    layout: tuple[tuple[str, str], ...] = ()
    """The training's `--images` and `--labels`, as (option, path from the data folder) pairs."""
    score_threshold: float = 0.5
    """The least score of an instance that is listed, and that a cut is planned from."""
    cut_threshold: float = 0.0
    """The least calibrated score of a cut that a robot gets."""
    cut_calibration: ScoreCalibration = UNCALIBRATED
    instance_calibration: ScoreCalibration = UNCALIBRATED
    """The second gives the scores of the targets that are no cuts."""
    novelty_limit: float | None = None
    """A frame with a greater novelty is unlike the training photos. None if the model does not measure it."""
    other_jobs: tuple[JobCard, ...] = ()
    """The jobs that `--job` can choose in place of `job`."""
    held_out: tuple[str, ...] = ()
    """Checksums of the photos kept for validation, where the data had no `val` split of its own."""
    fitted_on: tuple[str, ...] = ()
    """Checksums of the photos that chose the checkpoint or its thresholds. Empty before format version 3."""
    photo_size: tuple[int, int] | None = None
    """The width and height of the median training photo."""
    weights_id: str | None = None
    """Names the trained weights. A checkpoint and the bundles made from it have the same."""
    tile_px: int | None = None
    """The side of the tiles, while the model predicts in tiles. Stored models have None."""
    marks_cuts: bool = False
    """Whether the network marks the points to cut, as every plant model from format version 3 on does."""

    @property
    def has_masks(self) -> bool:
        return self.output != "boxes"

    @property
    def is_plant_model(self) -> bool:
        """Whether the model gives stalks as masks and trusses as boxes."""
        return self.output == "plant"

    @property
    def lowest_score(self) -> float:
        """The score below which a detector's own post-processing drops a box."""
        settings = self.config.get("model", {}).get("test_cfg") or {}
        return float(settings.get("rcnn", settings).get("score_thr", 0))

    def view_size(self, size_wh: tuple[int, int]) -> tuple[int, int]:
        """Return how much of a frame the network sees at once. The rules' pixel distances scale with it."""
        side = self.tile_px or max(size_wh)
        return min(size_wh[0], side), min(size_wh[1], side)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self), "config": _tag_tuples(self.config)}

    @classmethod
    def from_json(cls, stored: Any, path: Path) -> Self:
        """Read a card of any released version. `path` is the file to name if it is damaged or too new."""
        try:
            if stored["format_version"] in range(1, FORMAT_VERSION + 1):
                current = {"config": _untag_tuples(stored["config"])}
                if stored["format_version"] < 3:
                    current["roles"] = _shared_roles(stored)
                    current["job_settings"] = _within_reach(stored.get("job_settings", {}))
                return TypeAdapter(cls).validate_python(stored | current)
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            cause = repr(error)
            if isinstance(error, ValidationError):
                first = error.errors()[0]
                cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise InputError(f"{path} is damaged or was edited ({cause}). Copy it again.") from error
        raise InputError(
            f"{path} has format version {stored['format_version']}, and this mmagri reads versions up to "
            f"{FORMAT_VERSION}. Upgrade mmagri."
        )


def _shared_roles(stored: dict[str, Any]) -> list[tuple[str, str]]:
    """Before version 3, picking called the peduncle `stem`, and was the only job to tell ripe trusses."""
    roles = dict(stored.get("roles", ()))
    for other in stored.get("other_jobs", ()):
        roles |= {name: role for name, role in other["roles"] if roles.get(name) == TRUSS}
    if stored.get("job") not in ("picking", "truss", "stem"):
        return list(roles.items())
    return [(name, PEDUNCLE if role == "stem" else role) for name, role in roles.items()]


def _within_reach(settings: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, `max_depth_m` had no upper limit."""
    is_beyond = (settings.get("max_depth_m") or 0) > MAX_REACH_M
    return settings | {"max_depth_m": MAX_REACH_M} if is_beyond else settings


def _tag_tuples(value: Any) -> Any:
    """JSON has no tuples, and some upstream modules insist on them. What is not data becomes its text."""
    if isinstance(value, dict):
        return {str(key): _tag_tuples(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        items = [_tag_tuples(item) for item in value]
        return {"__tuple__": items} if isinstance(value, tuple) else items
    return value if isinstance(value, str | int | float | None) else str(value)


def _untag_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        if "__tuple__" in value:
            return tuple(_untag_tuples(value["__tuple__"]))
        return {key: _untag_tuples(item) for key, item in value.items()}
    return [_untag_tuples(item) for item in value] if isinstance(value, list) else value


def calibrated(raw_score: float, calibration: ScoreCalibration) -> float:
    """Return the chance, from 0 to 1, that something with this raw score is right."""
    if calibration == UNCALIBRATED:
        return raw_score
    slope, intercept = calibration
    return float(expit(slope * score_logit(raw_score) + intercept))


def score_logit(scores: float | np.ndarray) -> np.ndarray:
    """Return the logits of scores, which stay finite at 0 and 1."""
    return logit(np.clip(scores, 1e-4, 1 - 1e-4))


def check_score_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise InputError(f"The score threshold must be between 0 and 1, not {threshold}.")


def check_depth_scale(scale: object) -> None:
    is_number = isinstance(scale, int | float) and not isinstance(scale, bool)
    if scale is not None and not (is_number and 1e-9 <= scale <= 1):  # type: ignore[operator]
        raise InputError(f"The depth scale {scale!r} is not a number above 0 and up to 1. {SCALE_FIX}")


def fitted_size(size_wh: tuple[int, int], long_side: int, short_side: int) -> tuple[int, int]:
    """The largest size of the same shape that fits both sides."""
    scale = min(long_side / max(size_wh), short_side / min(size_wh))
    return max(1, round(size_wh[0] * scale)), max(1, round(size_wh[1] * scale))
