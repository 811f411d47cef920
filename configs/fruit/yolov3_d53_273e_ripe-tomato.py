# The detector baseline: MMDetection's YOLOv3, with its schedule. It gives boxes.
_base_ = ["mmdet::yolo/yolov3_d53_8xb8-ms-416-273e_coco.py", "../_base_/jobs/fruit.py"]

# Upstream's ImageNet weights are a pickle. This starts from random ones.
model = dict(backbone=dict(init_cfg=None))
preparation = dict(long_side=416, short_side=416)
# `--data` gives the photos, and mmagri's own validations and checkpoints take the place of upstream's.
train_dataloader = dict(
    num_workers="auto", dataset=dict(_delete_=True, type="LabelledDataset", pipeline=_base_.train_pipeline)
)
val_dataloader = test_dataloader = test_pipeline = val_evaluator = test_evaluator = data_root = None
train_cfg = dict(_delete_=True, max_epochs=273)
default_hooks = dict(checkpoint=None)
randomness = dict(seed=0)
