_base_ = "./mask-rcnn_r50_fpn_40e_ripe-tomato-rgbdi.py"

channels = ["rgb", "ir"]
