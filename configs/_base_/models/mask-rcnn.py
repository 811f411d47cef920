# MMDetection's Mask R-CNN, with its ImageNet weights from timm.
_base_ = ["mmdet::_base_/models/mask-rcnn_r50_fpn.py", "../data.py", "../runtime.py"]

model = dict(
    data_preprocessor=dict(mean=None, std=None),  # the backbone's own, from timm
    backbone=dict(
        _delete_=True, type="TimmBackbone", name="resnet50.a1_in1k", frozen_stride=4, norm_eval=True
    ),
)
