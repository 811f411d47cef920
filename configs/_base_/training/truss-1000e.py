# How the picking paper trains its detectors. configs/picking/README.md says which settings are our readings.
_base_ = ["../data.py", "../runtime.py", "../jobs/truss.py"]

preparation = dict(long_side=416, short_side=416)
train_pipeline = [
    dict(type="LoadSample", with_mask=False),
    dict(type="Resize", scale=(416, 416), keep_ratio=True),
    dict(type="CachedMosaic", img_scale=(416, 416), center_ratio_range=(0.75, 1.25)),
    dict(type="RandomResize", scale=(832, 832), ratio_range=(0.6, 1.4), keep_ratio=True),
    dict(type="RandomCrop", crop_size=(416, 416), allow_negative_crop=True),
    dict(type="FilterAnnotations", min_gt_bbox_wh=(2, 2), keep_empty=False),
    dict(type="RandomLight"),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]
train_dataloader = dict(batch_size=8)

train_cfg = dict(max_epochs=1000)
default_hooks = dict(freeze=dict(type="FreezeHook", until=450 / 1000))
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="Adam", lr=1e-3))
param_scheduler = [
    # Times 0.9 every 100 epochs of each stage. The second starts at a tenth of the first's starting rate.
    dict(type="MultiStepLR", milestones=[100, 200, 300, 400, 550, 650, 750, 850, 950], gamma=0.9),
    dict(type="MultiStepLR", milestones=[450], gamma=0.1 / 0.9**4),
]
