"""A result as the `Detections` of the supervision library, which is optional."""

from typing import Any

import numpy as np

from mmagri.results import Result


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
        masks = np.zeros((len(instances), *result.size[::-1]), bool)
        for pixels, instance in zip(masks, instances, strict=True):
            if instance.mask:
                pixels[:] = instance.mask.to_full(result.size)
            else:
                x1, y1, x2, y2 = (max(round(edge), 0) for edge in instance.box)
                pixels[y1:y2, x1:x2] = True
    return supervision.Detections(
        xyxy=np.array([instance.box for instance in instances], np.float32).reshape(-1, 4),
        mask=masks,
        confidence=np.array([instance.score for instance in instances], np.float32),
        class_id=np.array([classes.index(name) for name in names], int),
        data={"class_name": np.array(names, str)},
    )
