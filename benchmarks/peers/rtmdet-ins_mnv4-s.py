# MMDetection's RTMDet-Ins, at 64 channels and on FieldNet's backbone.
_base_ = ["mmagri::_base_/data.py", "mmagri::_base_/runtime.py"]

width = 64
norm, activation = dict(type="BN"), dict(type="SiLU")
model = dict(
    type="RTMDet",
    data_preprocessor=dict(type="DetDataPreprocessor", pad_mask=True, pad_size_divisor=32),
    backbone=dict(
        type="TimmBackbone", name="mobilenetv4_conv_small.e2400_r224_in1k", out_strides=(8, 16, 32)
    ),
    neck=dict(type="FPN", in_channels=[64, 96, 960], out_channels=width, num_outs=3, norm_cfg=norm),
    bbox_head=dict(
        type="RTMDetInsSepBNHead",
        num_classes=1,
        in_channels=width,
        feat_channels=width,
        stacked_convs=2,
        norm_cfg=norm,
        act_cfg=activation,
        anchor_generator=dict(type="MlvlPointGenerator", offset=0, strides=[8, 16, 32]),
        bbox_coder=dict(type="DistancePointBBoxCoder"),
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True, beta=2.0),
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
        loss_mask=dict(type="DiceLoss", loss_weight=2.0, eps=5e-6),
    ),
    train_cfg=dict(assigner=dict(type="DynamicSoftLabelAssigner", topk=13), allowed_border=-1, pos_weight=-1),
    test_cfg=dict(
        nms_pre=1000,
        min_bbox_size=0,
        score_thr=0.05,
        nms=dict(type="nms", iou_threshold=0.6),
        max_per_img=100,
        mask_thr_binary=0.5,
    ),
)
preparation = dict(long_side=640, short_side=640)

train_pipeline = [
    dict(type="LoadSample"),
    dict(type="RandomResize", scale=(640, 640), ratio_range=(0.7, 1.4), keep_ratio=True),
    dict(type="RandomCrop", crop_size=(384, 384), recompute_bbox=True, allow_negative_crop=True),
    dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]
train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=600, validations=1)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.05, fused=True)
)
param_scheduler = [dict(type="TrapezoidLR", rise=0.03, fall=0.7)]
