# FieldNet with its training recipe. It finds instances; a job's config adds the targets.
_base_ = ["../data.py", "../runtime.py"]

model = dict(
    type="FieldNet",
    data_preprocessor=dict(
        type="ImgDataPreprocessor", mean=None, std=None, bgr_to_rgb=True, non_blocking=True
    ),
    backbone=dict(type="TimmBackbone", name="mobilenetv4_conv_small.e2400_r224_in1k", frozen_stride=2),
    neck=dict(type="TaperNeck", channels=(24, 48, 80, 96), depths=(0, 1, 2, 2)),
    head=dict(type="FieldHead", num_classes=1),
)
preparation = dict(long_side="auto", short_side=640)

train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(320, 320)),
    dict(type="RandomLight"),
    dict(type="PackFieldTargets"),
]
train_dataloader = dict(batch_size=4, collate_fn=dict(type="default_collate"))

train_cfg = dict(max_epochs=600, min_iters=2000)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(norm_decay_mult=0, bias_decay_mult=0, custom_keys={"backbone": dict(lr_mult=0.5)}),
)
auto_scale_lr = dict(enable=False, base_batch_size=4)
param_scheduler = [dict(type="TrapezoidLR", rise=0.03, fall=0.7, by_epoch=False)]
# A GPU finishes a small batch sooner than Python can give it the next.
on_gpu = dict(train_dataloader=dict(batch_size=16, pin_memory=True))
