# FieldNet for a GPU: a ResNet-50, a wider neck, and larger photos, views and batches.
_base_ = "./fieldnet.py"

model = dict(
    backbone=dict(name="resnet50.a1_in1k"),
    neck=dict(channels=(48, 96, 192, 256), depths=(1, 2, 3, 3)),
)
preparation = dict(long_side=1024, short_side=768)
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(640, 640)),
    dict(type="RandomLight"),
    dict(type="PackFieldTargets"),
]
train_dataloader = dict(batch_size=8)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
auto_scale_lr = dict(base_batch_size=8)
on_gpu = dict(train_dataloader=dict(batch_size=8))
