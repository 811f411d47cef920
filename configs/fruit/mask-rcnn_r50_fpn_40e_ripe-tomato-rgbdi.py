# The paper's model, with its training settings. README.md says which of them are our readings.
_base_ = ["../_base_/models/mask-rcnn.py", "../_base_/jobs/fruit.py"]

channels = ["rgb", "depth", "ir"]
first_convolution = "gaussian"
model = dict(backbone=dict(frozen_stride=0))
preparation = dict(long_side=1333, short_side=800)

train_pipeline = [
    dict(type="LoadSample"),
    dict(type="Resize", scale=(1333, 800), keep_ratio=True),
    dict(type="Brightness", prob=0.5, min_mag=0.5, max_mag=1.5),
    dict(type="Contrast", prob=0.5, min_mag=0.5, max_mag=1.5),
    dict(type="GaussianNoise", prob=0.5, sigma=(0, 10)),
    dict(type="PackDetInputs"),
]

# First the heads and the new convolution, then everything at a tenth of the rate.
train_cfg = dict(max_epochs=40)
default_hooks = dict(freeze=dict(type="FreezeHook", until=20 / 40))
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="SGD", lr=0.001, momentum=0.9, weight_decay=0.0001)
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, begin=0, end=100),
    dict(type="MultiStepLR", milestones=[20], gamma=0.1),
]
