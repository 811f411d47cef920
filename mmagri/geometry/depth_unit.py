"""Whether a frame's placed targets contradict the unit that its depth was assumed to have.

Cameras count in 1, 0.25 or 0.1 mm, so a wrong guess makes everything at least four times too far and too big.
The cameras that count in 0.25 mm see nothing nearer than 0.25 m, which would be read as 1 m. Beyond that, an
apple cannot be told from a cherry tomato in the wrong unit, so it needs a stated one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from mmagri.results import Target

FAR_M = 3.0
"""A crop with nothing nearer than this is likely to have been measured in tenths of a millimetre."""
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
    "fruit": _Limits(1.0, far_diameter_m=0.06, max_diameter_m=0.15),
    "approach": _Limits(1.0),
    "impurity": _Limits(1.5),
}


def contradicts_unit(targets: Sequence[Target]) -> bool:
    """Whether the targets, placed in the optical frame, are too near, too far or too large to believe."""
    for kind in {target.kind for target in targets if target.xyz}:
        placed = [target for target in targets if target.kind == kind and target.xyz]
        # The nearest, since the next row may be in view too.
        distance_m = min(target.details.get("truss_xyz", target.xyz)[2] for target in placed if target.xyz)
        diameter_m = median(target.details.get("diameter_m", math.inf) for target in placed)
        limits = _LIMITS.get(kind, _Limits(FAR_M))
        max_diameter_m = (
            limits.max_diameter_m if distance_m <= limits.working_range_m else limits.far_diameter_m
        )
        if not _NEAREST_M <= distance_m <= FAR_M or diameter_m > max_diameter_m:
            return True
    return False
