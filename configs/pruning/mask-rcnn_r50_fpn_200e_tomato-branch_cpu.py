# The paper's baseline, cut down to learn in minutes on a CPU. The other two `cpu` configs inherit this.
_base_ = ["./mask-rcnn_r50_fpn_200e_tomato-branch.py", "../_base_/cpu.py"]
_base_.merge(_base_.pop("cpu"))

model = dict(rpn_head=dict(anchor_generator=dict(scales=[6], ratios=[0.3, 1.0, 3.3])))
preparation = dict(long_side=512, short_side=384)

train_pipeline = [
    dict(type="LoadSample"),
    dict(type="RandomResize", scale=(512, 384), ratio_range=(0.85, 1.2), keep_ratio=True),
    # The crop stands in for the paper's shift.
    dict(type="RandomCrop", crop_size=(352, 352), recompute_bbox=True, allow_negative_crop=True),
    dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type="RandomFlip", prob=0.5),
    dict(type="GaussianNoise", prob=0.5, sigma=(0, 10)),
    dict(type="PackDetInputs"),
]
