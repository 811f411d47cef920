# The paper's baseline, with its training settings. README.md says which of them are our readings.
_base_ = ["../_base_/models/mask-rcnn.py", "../_base_/jobs/pruning.py"]

# After the network, the paper merges the masks of one branch, and then finds a point to cut on each lateral.
# The two hooks evaluate those steps. They take their rule from `job`, which is what a robot runs.
job = dict(method="paper")
custom_hooks = [dict(type="MaskMergeHook"), dict(type="CutPointHook")]

preparation = dict(long_side=960, short_side=704)

train_pipeline = [
    dict(type="LoadSample"),
    dict(type="Resize", scale=(960, 704), keep_ratio=True),
    dict(type="RandomFlip", prob=0.5),
    dict(type="TranslateX", prob=0.5, max_mag=0.1),
    dict(type="TranslateY", prob=0.5, max_mag=0.1),
    # Crops nothing: it fits each box to what the shift left of its mask.
    dict(
        type="RandomCrop",
        crop_type="relative",
        crop_size=(1.0, 1.0),
        recompute_bbox=True,
        allow_negative_crop=True,
    ),
    dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type="GaussianNoise", prob=0.5, sigma=(0, 10)),
    dict(type="PackDetInputs"),
]

train_cfg = dict(max_epochs=200)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="SGD", lr=0.001, momentum=0.9, weight_decay=0.0001)
)
param_scheduler = [dict(type="LinearLR", start_factor=0.001, by_epoch=False, begin=0, end=500)]
