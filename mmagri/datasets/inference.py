"""The test pipeline's step that lets upstream's inference tools see a photo as mmagri does."""

from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from mmagri.card import Preparation
from mmagri.data.capture import Capture, read_capture
from mmagri.errors import InputError
from mmagri.runtime.preparation import prepare


@TRANSFORMS.register_module()
class PrepareInput(BaseTransform):
    """Scales and pads `img` as `preparation` says. Depth and infrared are read from beside `img_path`."""

    def __init__(self, preparation: dict[str, Any]) -> None:
        self.settings = Preparation(**preparation)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings
        if settings.channels == ("rgb",):
            capture = Capture(results["img"])
        elif results.get("img_path"):
            capture = read_capture(Path(results["img_path"]), settings.channels, settings.depth_scale)
        else:
            raise InputError(
                f"The model reads {', '.join(settings.channels)}. Give a path, and not an array."
            )
        batch, (width, height) = prepare(capture, settings)
        image = batch[0].transpose(1, 2, 0)
        if settings.channels == ("rgb",):  # the model's data preprocessor normalises these itself
            image = image * np.array(settings.std, np.float32) + np.array(settings.mean, np.float32)
            image = image[..., ::-1] if settings.rgb else image
        return results | {
            "img": np.ascontiguousarray(image),
            "img_shape": image.shape[:2],
            "scale_factor": (width / capture.size_wh[0], height / capture.size_wh[1]),
            "padding_size": (0, image.shape[1] - width, 0, image.shape[0] - height),
            "border": (0, 0, 0, 0),
        }
