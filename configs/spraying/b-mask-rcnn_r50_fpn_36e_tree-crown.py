# The paper's model. README.md shows how to take out each change.
_base_ = "./mask-rcnn_r50_fpn_36e_tree-crown.py"

model = dict(
    roi_head=dict(bbox_head=dict(loss_bbox=dict(type="BalancedL1Loss"))),  # alpha 0.5, gamma 1.5
    train_cfg=dict(rcnn=dict(sampler=dict(type="EvenIoUSampler", num_bins=3, floor_fraction=0.25))),
)
fit_anchors = dict(type="GIoUAnchorClustering", distance="giou")
