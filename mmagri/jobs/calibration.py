"""From the impurity's share of the image to its share of the mass. A stored format: see docs/formats.md."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from pydantic import FiniteFloat, TypeAdapter, ValidationError
from typing_extensions import Self

from mmagri.errors import InputError

FORMAT_VERSION = 2
MIN_SAMPLES = 5
_DAMAGED = "is damaged. Run `mmagri calibrate` again"


@dataclass(frozen=True)
class Calibration:
    """A straight line. All rates are fractions, from 0 to 1."""

    slope: FiniteFloat
    intercept: FiniteFloat
    min_area_rate: float
    max_area_rate: float
    samples: int
    held_out_error: float
    """The mean error on a sample, of the line through all the others."""
    weights_id: str | None = None
    score_threshold: float | None = None
    """Of the model that measured the areas. None without `--model`, and in version 1."""

    @classmethod
    def fit(cls, area_rates: Sequence[float], mass_rates: Sequence[float]) -> Self:
        """By least squares. Raises ValueError where the samples do not support a line."""
        area, mass, count = np.array(area_rates), np.array(mass_rates), len(area_rates)
        if count < MIN_SAMPLES:
            raise ValueError(f"{count} samples are too few. Weigh at least {MIN_SAMPLES}")
        if len(set(area_rates)) < 3:
            raise ValueError("the samples need three different area rates. Weigh cleaner and dirtier ones")
        slope, intercept = np.polyfit(area, mass, 1)
        # Leaving a sample out grows its residual by 1 / (1 - its leverage).
        spread = (area - area.mean()) ** 2
        held_out = (mass - slope * area - intercept) / (1 - 1 / count - spread / spread.sum())
        error, guessing = np.abs(held_out).mean(), np.abs(mass - mass.mean()).mean() * count / (count - 1)
        if slope <= 0 or error >= guessing or not np.ptp(mass):
            raise ValueError(
                "the mass does not rise with the area: a line predicts a held-out sample no better than "
                "the mean of the others does. Check the rows, and weigh cleaner and dirtier samples"
            )
        return cls(float(slope), float(intercept), float(area.min()), float(area.max()), count, float(error))

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """Read any released version. Raises ValueError, whose message follows the setting's name."""
        if not isinstance(stored, Mapping) or "format_version" not in stored:
            raise ValueError("must be as `mmagri calibrate` writes it")
        if stored["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"has format version {stored['format_version']}, and this mmagri reads versions up to "
                f"{FORMAT_VERSION}. Upgrade mmagri"
            )
        try:
            line = TypeAdapter(cls).validate_python(dict(stored))
        except ValidationError as error:
            raise ValueError(_DAMAGED) from error
        if not 0 <= line.min_area_rate < line.max_area_rate <= 1:
            raise ValueError(_DAMAGED)
        return line

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def check_model(self, weights_id: str | None, score_threshold: float) -> None:
        """Raise InputError unless the areas were measured by these weights, at this threshold."""
        if self.score_threshold is None:
            warnings.warn(
                "The calibration names no model, so nothing checks that it suits this one. Make it again "
                "with `mmagri calibrate --model`.",
                stacklevel=1,
            )
        elif weights_id != self.weights_id:
            raise InputError(
                "The calibration was made with another model, which measures other areas. Run "
                "`mmagri calibrate` with this one."
            )
        elif not math.isclose(score_threshold, self.score_threshold):
            raise InputError(
                f"The calibration was made at the score threshold {self.score_threshold:g}, and not "
                f"{score_threshold:g}. Use that, or run `mmagri calibrate` with --score-threshold."
            )

    def mass_rate(self, area_rate: float) -> float | None:
        """None outside the weighed samples' range, where nothing says that the line holds."""
        if not self.min_area_rate <= area_rate <= self.max_area_rate:
            return None
        return min(max(self.slope * area_rate + self.intercept, 0.0), 1.0)
