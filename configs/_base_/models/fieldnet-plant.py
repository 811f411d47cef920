# FieldNet's plant form, for real time: stalks as masks, trusses as boxes and the points to cut, any way up.
_base_ = "./fieldnet-muon.py"

model = dict(
    head=dict(
        type="FieldPlantHead",
        loss_class=dict(type="CrossEntropyLoss", loss_weight=1.5),
        loss_dice=dict(type="DiceLoss", activate=False, naive_dice=True, eps=20, loss_weight=1.0),
        box_weight=0.3,
        points=dict(
            type="CutPointHead",
            loss_heatmap=dict(type="HeatmapLoss", loss_weight=4.0),
            loss_offset=dict(type="L1Loss", loss_weight=1.0),
        ),
    ),
    novelty=True,
)
preparation = dict(long_side=640, short_side=480)
train_pipeline = [
    dict(type="LoadPlantMap"),
    # Context tells a lateral from a peduncle, so the views are large.
    dict(
        type="RandomView",
        size_wh=(352, 352),
        scale=(0.7, 1.4),
        max_degrees=30,
        on_object=0.65,
        any_side_up=0.6,
    ),
    dict(type="RandomLight", saturation=1.35, tint=1.08),
    dict(type="RandomCameraFlaws"),
    dict(type="PackPlantTargets"),
]
train_dataloader = dict(batch_size=3)
auto_scale_lr = dict(base_batch_size=3)
on_gpu = dict(train_dataloader=dict(batch_size=12), train_cfg=dict(min_iters=2500))
