# The U-Net baseline, with the paper's augmentation and epochs.
_base_ = ["../_base_/models/unet.py", "../_base_/jobs/spraying.py"]

preparation = dict(long_side=640, short_side=480)
train_pipeline = [
    dict(type="LoadSample", semantic=True),
    dict(type="Resize", scale=(640, 480), keep_ratio=True),
    dict(type="RandomFlip", prob=0.5),
    dict(type="GaussianBlur", prob=0.5, sigma=(0, 1)),
    dict(type="mmdet.Brightness", prob=0.5, min_mag=0.5, max_mag=1.5),
    dict(type="PackSegInputs"),
]
train_cfg = dict(max_epochs=36)
