# The plant form, with its coarse maps from DINOv2. MobileNetV4's first stages only place the edges.
_base_ = "./fieldnet-plant.py"

model = dict(
    backbone=dict(out_strides=(4, 8), drop_later_stages=True),
    guide=dict(
        type="TokenGuide",
        encoder=dict(
            type="FrozenTransformer", name="vit_small_patch14_dinov2.lvd142m", blocks=(5, 8, 11), tuned_from=4
        ),
    ),
    neck=dict(channels=(24, 64, 160, 160)),
)
train_pipeline = [
    dict(type="LoadPlantMap"),
    dict(type="GuidedView", size_wh=(384, 384), scale=(0.85, 1.2), max_degrees=10, on_object=0.6),
    dict(type="RandomLight"),
    dict(type="PackPlantTargets"),
]
train_dataloader = dict(batch_size=3)

# The first stage learns from whole photos' tokens. The second looks closely at junctions: larger views, with
# a higher rate, found fewer laterals.
_close_view = dict(size_wh=(256, 256), scale=(0.8, 1.35), max_degrees=30, on_object=0.75, any_side_up=0.5)
default_hooks = dict(
    guide=dict(type="GuideHook"),
    tune=dict(type="TuneHook", view=dict(type="RandomView", **_close_view)),
    freeze_norm=dict(after=1.0),
)
param_scheduler = None

# A few dozen cuts cannot tell checkpoints apart, and each validation takes long. So the last one is kept.
train_cfg = dict(max_epochs=55, validations=1)
_rates = {
    f"encoder.network.blocks.{block}.": dict(lr_mult=round(0.1 * 0.85 ** (11 - block), 3), decay_mult=0)
    for block in range(12)
}
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=3e-3),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5), **_rates)),
)
auto_scale_lr = dict(base_batch_size=3)
