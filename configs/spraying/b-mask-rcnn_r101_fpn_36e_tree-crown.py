_base_ = "./b-mask-rcnn_r50_fpn_36e_tree-crown.py"

model = dict(backbone=dict(name="resnet101.a1_in1k"))
