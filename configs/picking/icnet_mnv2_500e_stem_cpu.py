# ICNet on MobileNetV2, cut down to learn in minutes on a CPU.
_base_ = "./icnet_mnv2_500e_stem.py"

width = 48
head = dict(_base_.head, in_channels=width, channels=width)
model = dict(
    backbone=dict(
        backbone_cfg=dict(frozen_stride=4),
        light_branch_middle_channels=16,
        psp_out_channels=width,
        out_channels=(32, width, width),
    ),
    neck=dict(in_channels=(32, width, width), out_channels=width),
    decode_head=dict(
        head,
        # Stems are about one pixel in a hundred, so cross-entropy alone is slow to find them.
        loss_decode=[dict(type="CrossEntropyLoss"), dict(type="LovaszLoss", reduction="none")],
    ),
    auxiliary_head=[dict(part, in_channels=width, channels=width) for part in _base_.model.auxiliary_head],
)
preparation = dict(long_side=384, short_side=384)

train_pipeline = [
    dict(type="LoadSample", semantic=True),
    dict(type="RandomResize", scale=(384, 384), ratio_range=(0.72, 1.3), keep_ratio=True),
    dict(type="RandomCrop", crop_size=(256, 256), cat_max_ratio=0.998),
    dict(type="RandomLight"),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(batch_size=6)

train_cfg = dict(min_iters=3000)
default_hooks = dict(freeze=dict(until=0.03))
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1.5e-3, weight_decay=0.05, fused=True))
param_scheduler = [dict(type="TrapezoidLR", rise=0.03, fall=0.7, by_epoch=False)]
