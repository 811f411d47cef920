# The paper's model, cut down to learn in minutes on a CPU. `--channels` gives its ablations.
_base_ = ["./mask-rcnn_r50_fpn_40e_ripe-tomato-rgbdi.py", "../_base_/cpu.py"]
_base_.merge(_base_.pop("cpu"))

model = dict(rpn_head=dict(anchor_generator=dict(scales=[6], ratios=[1.0])))
preparation = dict(long_side=320, short_side=256)
_base_.train_pipeline[1].update(scale=(320, 256))
train_cfg = dict(min_iters=3000)
