# The plant form, with its coarse maps from a frozen DINOv2. MobileNetV4's first stages only place the edges.
_base_ = "./fieldnet-plant.py"

model = dict(
    backbone=dict(out_strides=(4, 8), drop_later_stages=True),
    guide=dict(
        type="TokenGuide",
        encoder=dict(type="FrozenTransformer", name="vit_small_patch14_dinov2.lvd142m", blocks=(5, 8, 11)),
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
default_hooks = dict(guide=dict(type="GuideHook"))

# A few dozen cuts cannot tell checkpoints apart, and each validation takes long. So the last one is kept.
train_cfg = dict(max_epochs=100, validations=1)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
auto_scale_lr = dict(base_batch_size=3)
