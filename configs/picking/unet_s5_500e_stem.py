_base_ = ["mmseg::_base_/models/fcn_unet_s5-d16.py", "../_base_/training/stem-500e.py"]

model = dict(data_preprocessor=dict(size_divisor=32), test_cfg=dict(_delete_=True, mode="whole"))
