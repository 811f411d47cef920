_base_ = "./mask-rcnn_r50_fpn_200e_tomato-branch.py"

model = dict(
    backbone=dict(name="mobilenetv3_large_100.ra_in1k"),
    neck=dict(in_channels=[24, 40, 112, 960]),
)
