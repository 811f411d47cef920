# FieldNet's box form, for labels that are boxes. It needs no map of stride 4.
_base_ = "./fieldnet-muon.py"

model = dict(
    backbone=dict(out_strides=(8, 16, 32)),
    neck=dict(channels=(48, 80, 96), depths=(1, 2, 2)),
    head=dict(type="FieldBoxHead"),
)
# Its cells are 8 px wide, so it sees a photo larger than the other forms do.
preparation = dict(short_side=960)
# A box teaches less than a mask, so a few dozen photos need strong augmentation.
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(
        type="RandomView",
        size_wh=(256, 256),
        scale=(0.4, 1.05),
        stretch=1.3,
        max_degrees=30,
        any_side_up=True,
    ),
    dict(type="RandomLight", exposure=1.5, contrast=1.35, saturation=1.35, tint=1.12),
    dict(type="PackBoxTargets"),
]
train_dataloader = dict(batch_size=6)
train_cfg = dict(min_iters=6000)
auto_scale_lr = dict(base_batch_size=6)
on_gpu = dict(train_dataloader=dict(batch_size=24), train_cfg=dict(min_iters=3000))
