# FieldNet's box form, for labels that are boxes. It needs no map of stride 4.
_base_ = "./fieldnet.py"

model = dict(
    backbone=dict(out_strides=(8, 16, 32)),
    neck=dict(channels=(48, 80, 96), depths=(1, 2, 2)),
    head=dict(type="FieldBoxHead"),
)
# Boxes need less detail than masks, and a view of a smaller photo holds more objects.
preparation = dict(long_side=512, short_side=512)
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(320, 320), scale=(0.55, 1.3), max_degrees=25),
    dict(type="RandomLight"),
    dict(type="PackBoxTargets"),
]
