"""Sensor noise, as an augmentation."""

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS


@TRANSFORMS.register_module()
class GaussianNoise(BaseTransform):
    """With probability `prob`, adds independent noise to every value of the uint8 `results["img"]`.

    Its standard deviation, in grey levels, is drawn for each image from the range `sigma`.
    """

    def __init__(self, prob: float = 0.5, sigma: tuple[float, float] = (0.0, 10.0)) -> None:
        self.prob = prob
        self.sigma = sigma

    def transform(self, results: dict) -> dict:
        # MMEngine seeds NumPy's global state in each worker, so a seeded run repeats only if we draw from it.
        rng = np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002
        if rng.random() < self.prob:
            image = results["img"]
            noise = rng.standard_normal(image.shape, dtype=np.float32) * rng.uniform(*self.sigma)
            results["img"] = np.rint(image + noise).clip(0, 255).astype(image.dtype)
        return results
