# The detector baseline: MMDetection's YOLOv3, with its schedule. It gives boxes.
_base_ = ["mmdet::yolo/yolov3_d53_8xb8-ms-416-273e_coco.py", "../_base_/jobs/fruit.py"]

# Upstream's ImageNet weights are a pickle. This starts from random ones.
model = dict(backbone=dict(init_cfg=None))
train_dataloader = dict(num_workers="auto")
randomness = dict(seed=0)
