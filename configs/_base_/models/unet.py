# MMSegmentation's U-Net and optimiser. It starts from random weights.
_base_ = ["mmseg::_base_/models/fcn_unet_s5-d16.py", "../data.py", "../runtime.py"]

default_scope = "mmseg"
model = dict(data_preprocessor=dict(size_divisor=32), test_cfg=dict(_delete_=True, mode="whole"))
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=0.0005)
)
param_scheduler = [dict(type="PolyLR", power=0.9, eta_min=1e-4, by_epoch=False)]
