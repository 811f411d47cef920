# Plain Mask R-CNN, with the paper's training settings. README.md says which of them are our readings.
_base_ = ["../_base_/models/mask-rcnn.py", "../_base_/jobs/impurity.py"]

preparation = dict(long_side=512, short_side=512)

train_pipeline = [
    dict(type="LoadSample"),
    dict(type="Resize", scale=(512, 512), keep_ratio=True),
    dict(type="Retinex", prob=0.2),
    dict(type="GaussianBlur", prob=0.2, sigma=(0, 1.5)),
    dict(type="GaussianNoise", prob=0.2, sigma=(0, 10)),
    dict(type="RandomFlip", prob=0.5),
    dict(type="Rotate", prob=0.5, max_mag=180.0),
    # Crops nothing: it fits each box to its turned mask.
    dict(
        type="RandomCrop",
        crop_type="relative",
        crop_size=(1.0, 1.0),
        recompute_bbox=True,
        allow_negative_crop=True,
    ),
    dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type="PackDetInputs"),
]
# The paper's augmentations make its training set four times as large.
train_dataloader = dict(
    batch_size=1, dataset=dict(type="RepeatDataset", times=4, dataset=dict(type="LabelledDataset"))
)

train_cfg = dict(max_epochs=100)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=0.0001),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, begin=0, end=500),
    dict(type="PlateauLR", factor=0.2, min_change=0.001, min_lr=1e-6),
]
