# The plant form, with its coarse maps from DINOv2-S. MobileNetV4's first stages only place the edges.
_base_ = "./fieldnet-plant.py"

model = dict(
    backbone=dict(out_strides=(4, 8), drop_later_stages=True),
    guide=dict(
        type="TokenGuide",
        dropout=0.0,
        encoder=dict(
            type="FrozenTransformer",
            name="vit_small_patch14_dinov2.lvd142m",
            blocks=(5, 8, 11),
            tuned_from=8,
            drop_path=0.1,
        ),
    ),
    neck=dict(channels=(24, 64, 160, 160)),
    mirrored=True,
)

# A few dozen cuts cannot tell checkpoints apart, and each validation takes long. So the last one is kept.
train_cfg = dict(max_epochs=80, validations=1)
# Each block of the transformer learns more slowly than the next.
_rates = {
    f"encoder.network.blocks.{block}.": dict(lr_mult=round(0.025 * 0.85 ** (12 - block), 5))
    for block in range(12)
}
optim_wrapper = dict(
    optimizer=dict(lr=4e-3),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1), **_rates)),
    clip_grad=dict(max_norm=5),
)
param_scheduler = [dict(type="TrapezoidLR", rise=0.05, fall=0.7, by_epoch=False)]
