# Plain Mask R-CNN, with the paper's training settings. README.md says which of them are our readings.
_base_ = ["../_base_/models/mask-rcnn.py", "../_base_/jobs/spraying.py"]

preparation = dict(long_side=1333, short_side=800)

train_pipeline = [
    dict(type="LoadSample"),
    dict(type="Resize", scale=(1333, 800), keep_ratio=True),
    dict(type="RandomFlip", prob=0.5),
    dict(type="GaussianBlur", prob=0.5, sigma=(0, 1)),
    dict(type="Brightness", prob=0.5, min_mag=0.5, max_mag=1.5),
    dict(type="PackDetInputs"),
]

# The paper's 6 epochs are over a set that was augmented sixfold.
train_cfg = dict(max_epochs=36)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="SGD", lr=0.0025, momentum=0.9, weight_decay=0.0001)
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, begin=0, end=500),
    dict(type="MultiStepLR", milestones=[24, 33], gamma=0.1),
]
