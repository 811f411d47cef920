_base_ = "./mask-rcnn_mnv3_fpn_200e_tomato-branch.py"

# ECA on C3 and C4.
model = dict(neck=dict(type="ECAFPN", eca_levels=(1, 2)))
