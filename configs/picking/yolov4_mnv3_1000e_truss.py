_base_ = "./yolov4_cspd53_1000e_truss.py"

model = dict(
    data_preprocessor=dict(mean=None, std=None),  # the backbone's own, from timm
    backbone=dict(type="TimmBackbone", name="mobilenetv3_large_100.ra_in1k", out_strides=(8, 16, 32)),
    neck=dict(in_channels=[960, 112, 40]),
)
