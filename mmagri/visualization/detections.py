"""A result as the `Detections` of the supervision library, which is optional."""

from typing import Any

import numpy as np

from mmagri.results import Result
from mmagri.scoring.matching import instance_region


def to_supervision(result: Result) -> Any:
    """Return one detection for each instance, in the same order. See `Result.to_supervision`."""
    try:
        import supervision
    except ModuleNotFoundError as error:
        raise ImportError(
            "to_supervision() needs the supervision library: pip install supervision"
        ) from error

    instances = result.instances
    names = [instance.label for instance in instances]
    classes = result.classes or sorted(set(names))
    masks = None
    if any(instance.mask for instance in instances):
        masks = np.stack([instance_region(instance).to_full(result.size) for instance in instances])
    return supervision.Detections(
        xyxy=np.array([instance.box for instance in instances], np.float32).reshape(-1, 4),
        mask=masks,
        confidence=np.array([instance.score for instance in instances], np.float32),
        class_id=np.array([classes.index(name) for name in names], int),
        data={"class_name": np.array(names, str)},
    )
