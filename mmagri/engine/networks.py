"""A PyTorch model seen as its ONNX export is: one prepared image in, named arrays out.

The input is float32 (1, C, H, W), normalised and padded. C is 3 for colour, and up to 5 with depth and
infrared. There are six sets of outputs. Each array has a leading batch axis of 1, and then:

    dense       FieldNet's own named maps, from which instances are grouped
    plant       FieldNet's own named maps of stalks, boxes and cut points
    boxes       dets (N, 5: x1, y1, x2, y2 in input pixels, score), best first; labels (N,)
    roi_masks   those, and masks (N, h, w): probabilities inside each box
    full_masks  those, and masks (N, H, W): boolean
    semantic    probabilities (C, H, W), background first
"""

import os
from functools import partial
from typing import Any

import numpy as np
import torch
from mmdet.models import BaseDetector, FCNMaskHead, RTMDetInsHead, StandardRoIHead
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmengine.registry import DefaultScope
from scipy.special import logit
from torch import Tensor, nn

from mmagri.card import Output
from mmagri.errors import InputError
from mmagri.models.detectors.fieldnet import FieldNet
from mmagri.upstream.internals import mask_logits

if hasattr(os, "register_at_fork"):
    # A forked child has none of OpenMP's threads, and would wait for them for ever.
    os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


def output_kind(model: nn.Module) -> Output:
    """Return which set of outputs `model` gives. Raises InputError for a model of an unknown kind."""
    if isinstance(model, FieldNet):
        return model.head.output
    if hasattr(model, "encode_decode"):
        return "semantic"
    if not isinstance(model, BaseDetector):
        raise InputError(
            f"mmagri cannot read the results of a {type(model).__name__}. "
            "Use a detector of MMDetection's, an EncoderDecoder of MMSegmentation's, or a FieldNet."
        )
    roi_head = getattr(model, "roi_head", None)
    if type(roi_head) is StandardRoIHead and type(getattr(roi_head, "mask_head", None)) is FCNMaskHead:
        return "roi_masks"
    has_masks = (
        getattr(roi_head, "with_mask", False)
        or hasattr(model, "mask_head")
        or hasattr(model, "panoptic_head")
        or isinstance(getattr(model, "bbox_head", None), RTMDetInsHead)
    )
    return "full_masks" if has_masks else "boxes"


def scope_of(output: Output) -> str:
    return "mmseg" if output == "semantic" else "mmdet"


def whole_image(size_hw: tuple[int, int]) -> DetDataSample:
    """Tells mmdet that the padded input is the image, and that it was not scaled."""
    shapes = dict.fromkeys(("img_shape", "ori_shape", "pad_shape", "batch_input_shape"), size_hw)
    return DetDataSample(metainfo={**shapes, "scale_factor": (1.0, 1.0), "border": (0, 0, 0, 0)})


def slides(model: nn.Module) -> bool:
    """Whether `model` is a segmentor that sees a photo in overlapping windows."""
    return (
        hasattr(model, "slide_inference") and (getattr(model, "test_cfg", None) or {}).get("mode") == "slide"
    )


def class_probabilities(segmentor: Any, image: Tensor) -> Tensor:
    """(1, C, H, W). A head with one channel scores the foreground, so the background is added."""
    run = segmentor.slide_inference if slides(segmentor) else segmentor.encode_decode
    logits = run(image, [{"img_shape": image.shape[2:]}])
    if segmentor.out_channels == 1:
        lead = logits - float(logit(segmentor.decode_head.threshold))
        return torch.cat([-lead, lead], dim=1).sigmoid()
    return logits.softmax(dim=1)


def _detect(detector: BaseDetector, image: Tensor, output: Output) -> dict[str, Tensor]:
    sample = whole_image((image.shape[2], image.shape[3]))
    masks = {}
    if output == "roi_masks":
        # `predict` would paste every mask into a full-size image.
        head = detector.roi_head
        features = detector.extract_feat(image)
        proposals = detector.rpn_head.predict(features, [sample], rescale=False)
        (found,) = head.predict_bbox(features, [sample.metainfo], proposals, head.test_cfg, rescale=False)
        logits = mask_logits(head, features, bbox2roi([found.bboxes]))
        channels = 0 if head.mask_head.class_agnostic else found.labels
        masks["masks"] = logits[torch.arange(len(found)), channels].sigmoid()
    else:
        found = detector.predict(image, [sample], rescale=False)[0].pred_instances
        if output == "full_masks":
            masks["masks"] = found.masks.bool()
    dets = torch.cat([found.bboxes, found.scores[:, None]], dim=1)
    best_first = found.scores.argsort(descending=True, stable=True)
    outputs = {"dets": dets, "labels": found.labels.long(), **masks}
    return {name: values[best_first][None] for name, values in outputs.items()}


class TorchNetwork:
    """Runs `model` in evaluation mode on its own device, and leaves it in the mode that it was in."""

    def __init__(self, model: nn.Module, output: Output) -> None:
        self.model = model
        self.output = output

    def __call__(self, image: np.ndarray) -> dict[str, np.ndarray]:
        tensor = torch.from_numpy(np.ascontiguousarray(image)).to(next(self.model.parameters()).device)
        was_training = self.model.training
        if was_training:
            self.model.eval()
        try:
            with torch.no_grad(), DefaultScope.overwrite_default_scope(scope_of(self.output)):
                outputs = self._forward(tensor)
        finally:
            if was_training:
                self.model.train()
        return {name: values.cpu().numpy() for name, values in outputs.items()}

    def _forward(self, image: Tensor) -> dict[str, Tensor]:
        if isinstance(self.model, FieldNet):
            return self.model(image, mode="predict")
        if self.output == "semantic":
            return {"probabilities": class_probabilities(self.model, image)}
        return _detect(self.model, image, self.output)
