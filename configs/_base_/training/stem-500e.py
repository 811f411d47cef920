# How the picking paper trains its segmentors. configs/picking/README.md says which settings are our readings.
_base_ = ["../data.py", "../runtime.py", "../jobs/stem.py"]

default_scope = "mmseg"
preparation = dict(long_side=512, short_side=512)
train_pipeline = [
    dict(type="LoadSample", semantic=True),
    dict(type="RandomResize", scale=(512, 512), ratio_range=(0.7, 1.4), keep_ratio=True),
    dict(type="RandomCrop", crop_size=(512, 512)),
    dict(type="RandomLight"),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(batch_size=8)

train_cfg = dict(max_epochs=500)
default_hooks = dict(freeze=dict(type="FreezeHook", until=100 / 500))
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="Adam", lr=5e-4))
param_scheduler = [dict(type="MultiStepLR", milestones=[100], gamma=0.01)]
