# YOLOv3, cut down to learn in minutes on a CPU: FieldNet's ImageNet backbone and a narrow neck.
_base_ = "./yolov3_d53_273e_ripe-tomato.py"

widths = [96, 64, 48]
model = dict(
    data_preprocessor=dict(mean=None, std=None),  # the backbone's own, from timm
    backbone=dict(
        _delete_=True,
        type="TimmBackbone",
        name="mobilenetv4_conv_small.e2400_r224_in1k",
        out_strides=(8, 16, 32),
        frozen_stride=2,
    ),
    neck=dict(in_channels=[960, 96, 64], out_channels=widths),
    bbox_head=dict(in_channels=widths, out_channels=widths),
)
fit_anchors = dict(type="GIoUAnchorClustering", distance="iou")
preparation = dict(long_side=320, short_side=320)

train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        pipeline=[
            dict(type="LoadSample", with_mask=False),
            dict(type="RandomResize", scale=(320, 320), ratio_range=(0.8, 1.25), keep_ratio=True),
            dict(type="RandomCrop", crop_size=(160, 160), allow_negative_crop=True),
            dict(type="FilterAnnotations", min_gt_bbox_wh=(3, 3), keep_empty=False),
            dict(type="RandomLight"),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ]
    ),
)
train_cfg = dict(min_iters=3000)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=2e-3, weight_decay=0.05, fused=True))
param_scheduler = [dict(type="TrapezoidLR", rise=0.03, fall=0.7, by_epoch=False)]
