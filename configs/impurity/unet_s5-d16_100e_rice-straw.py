# The U-Net baseline, with the paper's photo size, augmentation and epochs.
_base_ = ["../_base_/models/unet.py", "../_base_/jobs/impurity.py"]

preparation = dict(long_side=512, short_side=512)
train_pipeline = [
    dict(type="LoadSample", semantic=True),
    dict(type="Resize", scale=(512, 512), keep_ratio=True),
    dict(type="Retinex", prob=0.2),
    dict(type="GaussianBlur", prob=0.2, sigma=(0, 1.5)),
    dict(type="GaussianNoise", prob=0.2, sigma=(0, 10)),
    dict(type="RandomFlip", prob=0.5),
    dict(type="RandomRotate", prob=0.5, degree=180, pad_val=(128, 128, 128)),
    dict(type="PackSegInputs"),
]
# The paper's augmentations make its training set four times as large.
train_dataloader = dict(dataset=dict(type="RepeatDataset", times=4, dataset=dict(type="LabelledDataset")))
train_cfg = dict(max_epochs=100)
