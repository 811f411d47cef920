# The plant form on DINOv2-B, with its last six blocks tuned. It needs a GPU to train.
_base_ = "./fieldnet-plant-dinov2.py"

model = dict(guide=dict(encoder=dict(name="vit_base_patch14_dinov2.lvd142m", tuned_from=6)))
on_gpu = dict(train_dataloader=dict(batch_size=10), train_cfg=dict(min_iters=3000))
