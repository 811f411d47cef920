# Plain Mask R-CNN, cut down to learn in minutes on a CPU. The paper's `cpu` config inherits this.
_base_ = ["./mask-rcnn_r50_fpn_100e_rice-straw.py", "../_base_/cpu.py"]
_base_.merge(_base_.pop("cpu"))

# Photos and anchors are at three quarters of their size.
model = dict(backbone=dict(frozen_stride=16), rpn_head=dict(anchor_generator=dict(scales=[6])))
preparation = dict(long_side=384, short_side=384)
_base_.train_pipeline[1].update(scale=(384, 384))
_base_.train_pipeline[7].update(crop_type="absolute", crop_size=(256, 256))
train_dataloader = dict(batch_size=2)
optim_wrapper = dict(clip_grad=None)
