"""One click for an object, with Segment Anything 2.1. It needs the `sam` extra."""

import threading
from collections.abc import Sequence

import cv2
import numpy as np
import torch

from mmagri.errors import InputError
from mmagri.labelling import editing
from mmagri.masks import Mask

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Embedding = tuple[list[torch.Tensor], tuple[int, int]]
"""The encoder's feature maps for a photo, and that photo's width and height."""


class Sam:
    """`name` is a SAM 2 model on Hugging Face, or a folder that holds one. A GPU is used if there is one."""

    def __init__(self, name: str) -> None:
        try:
            import transformers
            from transformers import Sam2Model
        except ImportError as error:
            raise InputError(
                f"--sam needs the sam extra ({error}). Install it: pip install '.[sam]'"
            ) from error
        # It warns that the published checkpoints also hold the video model's weights.
        transformers.logging.set_verbosity_error()
        try:
            model, report = Sam2Model.from_pretrained(name, use_safetensors=True, output_loading_info=True)
        except (OSError, ValueError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{name} cannot be loaded ({cause}). Name a folder with --sam-model.") from error
        if report["missing_keys"]:
            raise InputError(f"{name} is not a SAM 2 model. Name another with --sam-model.")
        self._model = model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self._side = model.config.prompt_encoder_config.image_size
        # Encoding the next photos takes seconds, so it pauses between layers while a click is answered.
        self._no_click = threading.Event()
        self._no_click.set()
        for layer in model.vision_encoder.modules():
            layer.register_forward_pre_hook(self._give_way)

    def _give_way(self, *_: object) -> None:
        self._no_click.wait()

    @torch.inference_mode()
    def encode(self, bgr: np.ndarray) -> Embedding:
        height, width = bgr.shape[:2]
        smoothing = cv2.INTER_AREA if min(width, height) > self._side else cv2.INTER_LINEAR
        rgb = cv2.resize(bgr, (self._side, self._side), interpolation=smoothing)[..., ::-1] / 255
        pixels = self._tensor((rgb - _IMAGENET_MEAN) / _IMAGENET_STD).permute(2, 0, 1)
        return self._model.get_image_embeddings(pixels[None]), (width, height)

    @torch.inference_mode()
    def segment(
        self,
        embedding: Embedding,
        inside: Sequence[Sequence[float]] = (),
        outside: Sequence[Sequence[float]] = (),
        box: Sequence[float] | None = None,
    ) -> Mask:
        """Return the object that holds the points `inside` and not those `outside`, or that fills the box.

        Points are (x, y), and the box is x1, y1, x2, y2, in the photo's pixels.
        """
        features, size_wh = embedding
        scale = self._side / np.array(size_wh)
        if box is None:
            prompt = {
                "input_points": self._tensor(np.array([*inside, *outside]) * scale)[None, None],
                "input_labels": self._tensor([1] * len(inside) + [0] * len(outside)).long()[None, None],
            }
        else:
            prompt = {"input_boxes": self._tensor(np.tile(scale, 2) * box)[None, None]}
        self._no_click.clear()
        try:
            output = self._model(image_embeddings=features, multimask_output=False, **prompt)
            logits = cv2.resize(output.pred_masks[0, 0, 0].cpu().numpy(), size_wh)
            return editing.tidied(Mask.crop(logits > 0))
        finally:
            self._no_click.set()

    def _tensor(self, values: object) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._model.device)
