"""Augmentations that change a photo's values and move nothing: noise, blur and Retinex."""

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from mmagri.models.layers.retinex import retinex


class _Sometimes(BaseTransform):
    """Changes the uint8 `results["img"]` with probability `prob`."""

    needs_tracing = False

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = prob

    def transform(self, results: dict) -> dict:
        # MMEngine seeds NumPy's global state in each worker, so a seeded run repeats only if we draw from it.
        rng = np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002
        if rng.random() < self.prob:
            image = results["img"]
            results["img"] = np.rint(self.change(image, rng)).clip(0, 255).astype(image.dtype)
        return results

    def change(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError


@TRANSFORMS.register_module()
class GaussianNoise(_Sometimes):
    """Adds independent noise to every value. Its deviation, in grey levels, is drawn from `sigma`."""

    def __init__(self, prob: float = 0.5, sigma: tuple[float, float] = (0.0, 10.0)) -> None:
        super().__init__(prob)
        self.sigma = sigma

    def change(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return image + rng.standard_normal(image.shape, dtype=np.float32) * rng.uniform(*self.sigma)


@TRANSFORMS.register_module()
class GaussianBlur(_Sometimes):
    """Blurs by a Gaussian whose deviation, in pixels, is drawn from the range `sigma`."""

    def __init__(self, prob: float = 0.5, sigma: tuple[float, float] = (0.0, 1.0)) -> None:
        super().__init__(prob)
        self.sigma = sigma

    def change(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sigma = rng.uniform(*self.sigma)
        return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma) if sigma > 0 else image


@TRANSFORMS.register_module()
class Retinex(_Sometimes):
    """Evens out the light, by multi-scale Retinex with colour restoration."""

    def change(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        planes = torch.from_numpy(image.transpose(2, 0, 1).astype(np.float32, order="C"))
        return np.ascontiguousarray(retinex(planes[None])[0].permute(1, 2, 0).numpy())
