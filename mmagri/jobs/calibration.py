"""From the impurity's share of the image to its share of the mass. A stored format: see docs/impurity.md."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from typing_extensions import Self

from mmagri.data.parsing import is_number

FORMAT_VERSION = 1
MIN_SAMPLES = 5


@dataclass(frozen=True)
class Calibration:
    """A straight line. All rates are fractions, from 0 to 1."""

    slope: float
    intercept: float
    min_area_rate: float
    max_area_rate: float
    samples: int
    held_out_error: float
    """The mean error on a sample, of the line through all the others."""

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
        """Raises ValueError."""
        if not isinstance(stored, Mapping) or "format_version" not in stored:
            raise ValueError("must be as `mmagri calibrate` writes it")
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"has format version {stored['format_version']}, and this mmagri reads "
                f"version {FORMAT_VERSION}. Upgrade mmagri"
            )
        values = {key: value for key, value in stored.items() if key != "format_version"}
        is_whole = set(values) == {field.name for field in fields(cls)} and all(
            map(is_number, values.values())
        )
        if not is_whole or not 0 <= values["min_area_rate"] < values["max_area_rate"] <= 1:
            raise ValueError("is damaged. Run `mmagri calibrate` again")
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def mass_rate(self, area_rate: float) -> float | None:
        """None outside the weighed samples' range, where nothing says that the line holds."""
        if not self.min_area_rate <= area_rate <= self.max_area_rate:
            return None
        return min(max(self.slope * area_rate + self.intercept, 0.0), 1.0)
