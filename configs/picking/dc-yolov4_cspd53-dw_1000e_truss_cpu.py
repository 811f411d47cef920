# DC-YOLO v4, cut down to learn from random weights in minutes on a CPU.
_base_ = "./dc-yolov4_cspd53-dw_1000e_truss.py"

widths = [64, 32, 24]
# So deep a network leaves its random start much sooner if it is nearly linear there.
activation = dict(type="LeakyReLU", negative_slope=0.5)
model = dict(
    backbone=dict(stem_channels=8, depths=(1, 1, 2, 2, 1), act_cfg=activation),
    neck=dict(in_channels=[256, 128, 64], out_channels=widths, act_cfg=activation),
    bbox_head=dict(in_channels=widths, out_channels=[128, 64, 48]),
)
preparation = dict(long_side=288, short_side=288)

# Crops stand in for Mosaic.
train_pipeline = [
    dict(type="LoadSample", with_mask=False),
    dict(type="RandomResize", scale=(288, 288), ratio_range=(0.7, 1.35), keep_ratio=True),
    dict(type="RandomCrop", crop_size=(160, 160), allow_negative_crop=True),
    dict(type="FilterAnnotations", min_gt_bbox_wh=(3, 3), keep_empty=False),
    dict(type="RandomLight"),
    dict(type="RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]),
    dict(type="PackDetInputs"),
]

train_cfg = dict(min_iters=6000)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=4e-3, weight_decay=0.05, fused=True))
param_scheduler = [dict(type="TrapezoidLR", rise=0.03, fall=0.7, by_epoch=False)]
