_base_ = ["mmseg::_base_/models/deeplabv3plus_r50-d8.py", "../_base_/training/stem-500e.py"]

model = dict(
    data_preprocessor=dict(mean=None, std=None, size_divisor=32),
    pretrained=None,
    backbone=dict(_delete_=True, type="TimmBackbone", name="resnet50.a1_in1k", dilate_beyond=8),
)
