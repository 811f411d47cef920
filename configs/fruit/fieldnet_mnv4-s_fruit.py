_base_ = ["../_base_/models/fieldnet-muon.py", "../_base_/jobs/fruit.py"]

# A fruit is known by what lies close round it, so the stage of stride 32 is not worth its time.
model = dict(
    backbone=dict(out_strides=(4, 8, 16), drop_later_stages=True),
    neck=dict(channels=(24, 48, 96), depths=(0, 1, 3)),
)
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(
        type="RandomView",
        size_wh=(320, 320),
        scale=(0.6, 1.4),
        max_degrees=30,
        on_object=0.7,
        any_side_up=0.3,
    ),
    dict(type="PasteObjects"),
    dict(type="RandomLight"),
    dict(type="PackFieldTargets"),
]
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"backbone": dict(lr_mult=0.08)}))
# On a hundred photos, twice as long a training scored lower.
train_cfg = dict(max_epochs=200)
