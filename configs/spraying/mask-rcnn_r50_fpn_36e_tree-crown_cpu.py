# Plain Mask R-CNN, cut down to learn in minutes on a CPU. B-Mask R-CNN's `cpu` config inherits this.
_base_ = ["./mask-rcnn_r50_fpn_36e_tree-crown.py", "../_base_/cpu.py"]
_base_.merge(_base_.pop("cpu"))

model = dict(backbone=dict(frozen_stride=16))
# Small photos, and no crops: a crown's form shows only when it is whole.
preparation = dict(long_side=320, short_side=256)
_base_.train_pipeline[1].update(scale=(320, 256))
train_cfg = dict(min_iters=4000)
