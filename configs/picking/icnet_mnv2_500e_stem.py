_base_ = "./icnet_r50_500e_stem.py"

model = dict(
    backbone=dict(
        backbone_cfg=dict(name="mobilenetv2_100.ra_in1k"), layer_channels=(32, 320), psp_out_channels=128
    )
)
