# The paper's model. README.md shows how to take out each change.
_base_ = "./mask-rcnn_r50_fpn_100e_rice-straw.py"

model = dict(
    backbone=dict(name="resnext50_32x4d.a1h_in1k"),
    rpn_head=dict(
        type="SoftNMSRPNHead",
        # Sides of 64, 128 and 256 px on every level.
        anchor_generator=dict(base_sizes=[64] * 5, scales=[1, 2, 4], ratios=[1 / 3, 1, 3]),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(type="IntegralRoIExtractor"),
        mask_roi_extractor=dict(type="IntegralRoIExtractor"),
        mask_head=dict(loss_mask=dict(type="EdgeMaskLoss")),
    ),
)
