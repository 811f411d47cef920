"""Whether a frame's placed targets contradict the unit that its depth was assumed to have.

Cameras count in 1, 0.25 or 0.1 mm, so a wrong guess makes everything at least four times too far and too big.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from mmagri.results import Target

_NEAREST_M = 0.07
"""No depth camera measures anything nearer."""


@dataclass(frozen=True)
class _Limits:
    working_range_m: float
    far_diameter_m: float = 0
    """Beyond the working range, only what is this thin is believed: a quarter of it would be too small."""
    max_diameter_m: float = math.inf


_LIMITS = {
    "cut": _Limits(1.0, far_diameter_m=0.01, max_diameter_m=0.03),
    "fruit": _Limits(1.2, far_diameter_m=0.11, max_diameter_m=0.15),
    "approach": _Limits(1.0),
    "impurity": _Limits(1.5),
}


def contradicts_unit(targets: Sequence[Target]) -> bool:
    """Whether the targets, placed in the optical frame, are too near, too far or too large to believe."""
    for kind, limits in _LIMITS.items():
        placed = [target for target in targets if target.kind == kind and target.xyz]
        if not placed:
            continue
        # The nearest, since the next row may be in view too.
        distance_m = min(target.details.get("truss_xyz", target.xyz)[2] for target in placed)
        diameter_m = median(target.details.get("diameter_m", math.inf) for target in placed)
        is_far = distance_m > limits.working_range_m
        if distance_m < _NEAREST_M or diameter_m > (
            limits.far_diameter_m if is_far else limits.max_diameter_m
        ):
            return True
    return False
