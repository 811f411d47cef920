"""Our MMDeploy rewrites, which only export imports.

They are registered for the ONNX Runtime back end, so they win over MMDeploy's defaults, and act only while it
traces a model. The batch size is 1. A list of boxes always ends in one all-zero row, so that no later layer
meets an empty tensor on an empty frame.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import mmdeploy.codebase.mmdet.models
import mmdeploy.mmcv
import mmdeploy.pytorch  # noqa: F401
import torch
from mmdeploy.codebase.mmdet.deploy import get_post_processing_params
from mmdeploy.codebase.mmdet.models.dense_heads.rtmdet_ins_head import _mask_predict_by_feat_single
from mmdeploy.codebase.mmdet.models.roi_heads.fcn_mask_head import _do_paste_mask
from mmdeploy.core import FUNCTION_REWRITER, SYMBOLIC_REWRITER
from mmdeploy.mmcv.ops.nms import ONNXNMSop
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmengine import ConfigDict
from torch import Tensor, nn
from torch.nn.modules.utils import _pair

BACKEND = "onnxruntime"
_rewrite = partial(FUNCTION_REWRITER.register_rewriter, backend=BACKEND)
_SMALLEST_SCORE = 1e-30


@_rewrite("torch.onnx.export")
def export_by_tracing(*args: Any, **kwargs: Any) -> Any:
    """MMDeploy's rewrites need the TorchScript exporter, which is no longer PyTorch's default."""
    return FUNCTION_REWRITER.get_context().origin_func(*args, **kwargs, dynamo=False)


@_rewrite("torch.nn.functional.scaled_dot_product_attention")
def attention(*args: Any, **kwargs: Any) -> Tensor:
    """MMDeploy's version leaves a Dropout in training mode, which OpenVINO refuses. This is PyTorch's."""
    return FUNCTION_REWRITER.get_context().origin_func(*args, **kwargs)


@SYMBOLIC_REWRITER.register_symbolic("mmcv.ops.roi_align.__self__", backend=BACKEND)
def roi_align(
    g: Any,
    features: Any,
    rois: Any,
    output_size: Sequence[int],
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: str,
    aligned: bool,
) -> Any:
    """MMDeploy's version imports `_cast_Long`, which PyTorch removed."""

    def columns(index: int | list[int]) -> Any:
        return g.op("Gather", rois, g.op("Constant", value_t=torch.tensor(index)), axis_i=1)

    return g.op(
        "RoiAlign",
        features,
        columns([1, 2, 3, 4]),
        g.op("Cast", columns(0), to_i=torch.onnx.TensorProtoDataType.INT64),
        output_height_i=output_size[0],
        output_width_i=output_size[1],
        spatial_scale_f=spatial_scale,
        sampling_ratio_i=max(sampling_ratio, 0),
        mode_s=pool_mode,
        coordinate_transformation_mode_s="half_pixel" if aligned else "output_half_pixel",
    )


@_rewrite("mmdet.models.task_modules.prior_generators.MlvlPointGenerator.single_level_grid_priors")
def priors_on_the_cpu(self: Any, *args: Any, **kwargs: Any) -> Tensor:
    """MMDeploy traces on the CPU, but its RTMDet-Ins rewrite leaves `device` at its default, "cuda"."""
    return FUNCTION_REWRITER.get_context().origin_func(self, *args, **{**kwargs, "device": "cpu"})


def _bin_averages(length: Tensor, bins: int) -> Tensor:
    """(bins, length): row i averages the positions that adaptive pooling puts in bin i."""
    edges = torch.arange(bins + 1)[:, None] * length
    positions = torch.arange(length)  # type: ignore[call-overload]
    inside = (((positions + 1) * bins > edges[:-1]) & (positions * bins < edges[1:])).float()
    return inside / inside.sum(dim=1, keepdim=True)


@_rewrite("torch.nn.functional.adaptive_avg_pool2d")
def adaptive_average_pool(features: Tensor, output_size: int | Sequence[int]) -> Tensor:
    """MMDeploy fixes the window at its traced size, which changes the number of bins."""
    rows, columns = _pair(output_size)
    if rows == columns == 1:
        return FUNCTION_REWRITER.get_context().origin_func(features, output_size)
    height, width = torch._shape_as_tensor(features)[2:].unbind()
    return _bin_averages(height, rows) @ features @ _bin_averages(width, columns).T


def _suppress(
    boxes: Tensor, scores: Tensor, groups: Tensor, cfg: ConfigDict, *riders: Tensor
) -> tuple[Tensor, ...]:
    """mmdet's last steps on (N, 4), (N,) and (N,), where a score of 0 marks a box as already dropped.

    Returns dets (1, K + 1, 5), their groups (1, K + 1), and the same rows of each of `riders`.
    """
    if cfg.nms.get("type", "nms") != "nms":
        raise NotImplementedError(f"{cfg.nms.type} has no ONNX form; set the nms type to 'nms'")
    apart = boxes
    if not cfg.nms.get("class_agnostic", False):
        apart = boxes + (groups.float() * (boxes.max() + 1))[:, None]
    most = cfg.max_per_img if cfg.max_per_img > 0 else 2**31
    threshold = max(cfg.nms.get("score_threshold", 0), _SMALLEST_SCORE)
    kept = ONNXNMSop.apply(apart[None], scores[None, None], most, cfg.nms.iou_threshold, threshold)[:, 2]
    columns = (torch.cat([boxes, scores[:, None]], dim=1), groups, *riders)
    return tuple(torch.cat([rows[kept], torch.zeros_like(rows[:1])])[None] for rows in columns)


def _rows(level: Tensor, width: int) -> Tensor:
    """(1, A * width, H, W) -> (H * W * A, width), in the order of the priors."""
    return level.permute(0, 2, 3, 1).reshape(-1, width)


def _large_enough(boxes: Tensor, cfg: ConfigDict) -> Tensor:
    """(N,), 1.0 or 0.0."""
    return ((boxes[:, 2:] - boxes[:, :2]).min(dim=1).values > cfg.get("min_bbox_size", -1)).float()


def _best_pairs(scores: Tensor, classes: int, cfg: ConfigDict) -> tuple[Tensor, Tensor, Tensor]:
    """The `nms_pre` highest of `scores` (N, classes), with their rows and their classes."""
    scores, pairs = scores.flatten().topk(cfg.nms_pre if cfg.get("nms_pre", -1) > 0 else 2**31)
    rows = pairs.div(classes, rounding_mode="trunc")
    return scores, rows, pairs - rows * classes


def best_candidates(
    head: Any,
    cls_scores: list[Tensor],
    bbox_preds: list[Tensor],
    size_hw: Tensor,
    cfg: ConfigDict,
    **prior_settings: bool,
) -> tuple[Tensor, ...]:
    """Each level's best (prior, class) pairs: boxes, scores, labels, levels, priors, prior indices."""
    sizes = [level.shape[-2:] for level in cls_scores]
    all_priors = head.prior_generator.grid_priors(sizes, device="cpu", **prior_settings)
    found = []
    first_index = 0
    for level, (logits, deltas, priors) in enumerate(zip(cls_scores, bbox_preds, all_priors, strict=True)):
        logits = _rows(logits, head.cls_out_channels)
        scores = logits.sigmoid() if head.use_sigmoid_cls else logits.softmax(dim=1)[:, :-1]
        scores, best, labels = _best_pairs(scores, head.num_classes, cfg)
        levels = torch.full_like(labels, level)
        found.append((_rows(deltas, 4)[best], scores, labels, levels, priors[best], best + first_index))
        first_index = first_index + priors.shape[0]
    deltas, scores, labels, levels, priors, indices = (torch.cat(parts) for parts in zip(*found, strict=True))
    points_or_anchors = priors[:, :2] if prior_settings.get("with_stride") else priors
    boxes = head.bbox_coder.decode(points_or_anchors[None], deltas[None])[0]
    if head.bbox_coder.clip_border:  # The distance coder's own clipping imports a module that mmdet removed.
        boxes = torch.minimum(boxes.clamp(min=0), size_hw[[1, 0, 1, 0]].float())
    return boxes, scores * _large_enough(boxes, cfg), labels, levels, priors, indices


def _above(scores: Tensor, cfg: ConfigDict) -> Tensor:
    return scores * (scores > cfg.get("score_thr", 0)).float()


@_rewrite("mmdet.models.dense_heads.rpn_head.RPNHead.predict_by_feat")
def propose(
    self: Any,
    cls_scores: list[Tensor],
    bbox_preds: list[Tensor],
    batch_img_metas: list[dict],
    **unused: Any,
) -> tuple[Tensor, ...]:
    """As mmdet does. MMDeploy suppresses across levels, adds a score threshold and keeps empty boxes."""
    size_hw = batch_img_metas[0]["img_shape"]
    boxes, scores, _, levels, *_ = best_candidates(self, cls_scores, bbox_preds, size_hw, self.test_cfg)
    return _suppress(boxes, scores, levels, self.test_cfg)


@_rewrite("mmdet.models.dense_heads.rtmdet_head.RTMDetHead.predict_by_feat")
@_rewrite("mmdet.models.dense_heads.base_dense_head.BaseDenseHead.predict_by_feat")
def detect_densely(
    self: Any,
    cls_scores: list[Tensor],
    bbox_preds: list[Tensor],
    score_factors: list[Tensor] | None = None,
    *,
    batch_img_metas: list[dict],
    **unused: Any,
) -> tuple[Tensor, ...]:
    """As mmdet does. MMDeploy ranks priors where mmdet ranks (prior, class) pairs, and keeps empty boxes."""
    if type(self)._predict_by_feat_single is not BaseDenseHead._predict_by_feat_single:
        raise NotImplementedError(f"{type(self).__name__} decodes its boxes in a way of its own")
    cfg, size_hw = self.test_cfg, batch_img_metas[0]["img_shape"]
    boxes, scores, labels, _, _, indices = best_candidates(self, cls_scores, bbox_preds, size_hw, cfg)
    scores = _above(scores, cfg)
    if score_factors is not None:
        scores = scores * torch.cat([_rows(level, 1) for level in score_factors])[indices, 0].sigmoid()
    return _suppress(boxes, scores, labels, cfg)


@_rewrite("mmdet.models.dense_heads.yolo_head.YOLOV3Head.predict_by_feat")
def detect_on_anchors(self: Any, pred_maps: Sequence[Tensor], **unused: Any) -> tuple[Tensor, ...]:
    """As mmdet does. MMDeploy ignores the model's thresholds, and ranks by objectness."""
    cfg = self.test_cfg
    priors = self.prior_generator.grid_priors([level.shape[-2:] for level in pred_maps], device="cpu")
    strides = [torch.full_like(x[:, :1], s) for x, s in zip(priors, self.featmap_strides, strict=True)]
    rows = torch.cat([_rows(level, self.num_attrib) for level in pred_maps])
    objectness = rows[:, 4].sigmoid()
    scores = _above(rows[:, 5:].sigmoid(), cfg) * (objectness >= cfg.get("conf_thr", -1)).float()[:, None]
    scores, best, labels = _best_pairs(scores, self.num_classes, cfg)
    deltas = torch.cat([rows[best][:, :2].sigmoid(), rows[best][:, 2:4]], dim=1)
    boxes = self.bbox_coder.decode(torch.cat(priors)[best], deltas, torch.cat(strides)[best])
    return _suppress(boxes, scores * objectness[best] * _large_enough(boxes, cfg), labels, cfg)


@_rewrite("mmdet.models.dense_heads.rtmdet_ins_head.RTMDetInsHead.predict_by_feat")
def detect_with_kernels(
    self: Any,
    cls_scores: list[Tensor],
    bbox_preds: list[Tensor],
    kernel_preds: list[Tensor],
    mask_feat: Tensor,
    *,
    batch_img_metas: list[dict],
    **unused: Any,
) -> tuple[Tensor, ...]:
    """As mmdet does, with MMDeploy's dynamic convolution. MMDeploy does not clip the boxes to the image."""
    cfg, size_hw = self.test_cfg, batch_img_metas[0]["img_shape"]
    boxes, scores, labels, _, priors, indices = best_candidates(
        self, cls_scores, bbox_preds, size_hw, cfg, with_stride=True
    )
    kernels = torch.cat([_rows(level, self.num_gen_params) for level in kernel_preds])[indices]
    dets, labels, kernels, priors = _suppress(boxes, _above(scores, cfg), labels, cfg, kernels, priors)
    logits = _mask_predict_by_feat_single(self, mask_feat, kernels, priors)
    stride = self.prior_generator.strides[0][0]
    return dets, labels, nn.functional.interpolate(logits, scale_factor=stride, mode="bilinear").sigmoid()


@_rewrite("mmdet.models.roi_heads.bbox_heads.bbox_head.BBoxHead.predict_by_feat")
def detect_in_rois(
    self: Any,
    rois: Tensor,
    cls_scores: Tensor,
    bbox_preds: Tensor,
    batch_img_metas: list[dict],
    rcnn_test_cfg: ConfigDict,
    rescale: bool = False,
) -> tuple[Tensor, ...]:
    """As mmdet does. MMDeploy keeps only the best class of each RoI, and scores the all-zero RoI."""
    classes = self.num_classes
    if self.custom_cls_channels:
        scores = self.loss_cls.get_activation(cls_scores[0])
    else:
        scores = nn.functional.softmax(cls_scores[0], dim=1)
    real = rois[0, :, 1:].sum(dim=1, keepdim=True) > 0
    scores = scores[:, :classes] * real.float()
    boxes = self.bbox_coder.decode(rois[..., 1:], bbox_preds, max_shape=batch_img_metas[0]["img_shape"])[0]
    if self.reg_class_agnostic:
        boxes = boxes.repeat(1, classes)
    labels = torch.zeros_like(scores, dtype=torch.long) + torch.arange(classes)
    return _suppress(
        boxes.reshape(-1, 4), _above(scores.flatten(), rcnn_test_cfg), labels.flatten(), rcnn_test_cfg
    )


@_rewrite("mmdet.models.roi_heads.mask_heads.fcn_mask_head.FCNMaskHead.predict_by_feat")
def masks_of_detections(
    self: Any,
    mask_preds: Tensor,
    results_list: tuple[Tensor, Tensor],
    batch_img_metas: list[dict],
    rcnn_test_cfg: ConfigDict,
    rescale: bool = False,
) -> Tensor:
    """MMDeploy's version fails on a class-agnostic head."""
    dets, labels = results_list
    probabilities = mask_preds.sigmoid()
    if not self.class_agnostic:
        probabilities = probabilities[torch.arange(mask_preds.shape[0]), labels.flatten()][:, None]
    if not get_post_processing_params(FUNCTION_REWRITER.get_context().cfg).export_postprocess_mask:
        return probabilities
    height, width = batch_img_metas[0]["img_shape"]
    return _do_paste_mask(probabilities, dets[0, :, :4], height, width, skip_empty=False)[0]


@_rewrite("mmdet.models.dense_heads.yolox_head.YOLOXHead.predict_by_feat")
def detect_on_points(
    self: Any, cls_scores: list[Tensor], bbox_preds: list[Tensor], objectnesses: list[Tensor], **unused: Any
) -> tuple[Tensor, ...]:
    """As mmdet does. MMDeploy keeps every class of a point, and caps the number of detections."""
    sizes = [level.shape[-2:] for level in cls_scores]
    priors = torch.cat(self.prior_generator.grid_priors(sizes, device="cpu", with_stride=True))
    logits, deltas, objectness = (
        torch.cat([_rows(level, width) for level in levels])
        for levels, width in ((cls_scores, self.cls_out_channels), (bbox_preds, 4), (objectnesses, 1))
    )
    scores, labels = logits.sigmoid().max(dim=1)
    scores = scores * objectness[:, 0].sigmoid()
    scores = scores * (scores >= self.test_cfg.score_thr).float()
    boxes = self._bbox_decode(priors, deltas[None])[0]
    return _suppress(boxes, scores, labels, ConfigDict(self.test_cfg, max_per_img=-1))
