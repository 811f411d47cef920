# The paper's baseline, cut down to learn in minutes on a CPU. The other two `cpu` configs inherit this.
_base_ = "./mask-rcnn_r50_fpn_200e_tomato-branch.py"

width = 48
# Two samples a bin: the default takes one per feature cell, which is slow on a branch's long box.
roi_extractor = dict(out_channels=width, roi_layer=dict(sampling_ratio=2))
model = dict(
    backbone=dict(norm_eval=False),
    neck=dict(out_channels=width, norm_cfg=dict(type="GN", num_groups=8)),
    rpn_head=dict(
        in_channels=width,
        feat_channels=width,
        anchor_generator=dict(scales=[6], ratios=[0.3, 1.0, 3.3]),
    ),
    roi_head=dict(
        bbox_roi_extractor=roi_extractor,
        bbox_head=dict(in_channels=width, fc_out_channels=256, reg_class_agnostic=True),
        mask_roi_extractor=roi_extractor,
        mask_head=dict(
            in_channels=width,
            conv_out_channels=width,
            class_agnostic=True,
            norm_cfg=dict(type="GN", num_groups=8),
        ),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(pos_iou_thr=0.5)),
        rpn_proposal=dict(nms_pre=200, max_per_img=200),
        rcnn=dict(sampler=dict(num=64)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=200, max_per_img=200), rcnn=dict(max_per_img=40)),
)
preparation = dict(long_side=512, short_side=384)

train_pipeline = [
    dict(type="LoadSample"),
    dict(type="RandomResize", scale=(512, 384), ratio_range=(0.85, 1.2), keep_ratio=True),
    # The crop stands in for the paper's shift.
    dict(type="RandomCrop", crop_size=(352, 352), recompute_bbox=True, allow_negative_crop=True),
    dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type="RandomFlip", prob=0.5),
    dict(type="GaussianNoise", prob=0.5, sigma=(0, 10)),
    dict(type="PackDetInputs"),
]

# No `paramwise_cfg`: it makes a group of every tensor, and stepping through those is slow.
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=7e-4, weight_decay=0.01, fused=True))
param_scheduler = [dict(type="TrapezoidLR", rise=0.03, fall=0.7)]
