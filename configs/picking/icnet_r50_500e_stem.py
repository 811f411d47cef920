_base_ = ["mmseg::_base_/models/icnet_r50-d8.py", "../_base_/training/stem-500e.py"]

head = dict(
    type="GuidanceHead",
    in_channels=128,
    channels=128,
    num_convs=0,
    concat_input=False,
    dropout_ratio=0,
    num_classes=2,
)
model = dict(
    data_preprocessor=dict(mean=None, std=None, size_divisor=32),
    backbone=dict(
        type="TimmICNet",
        backbone_cfg=dict(
            _delete_=True, type="TimmBackbone", name="resnet50.a1_in1k", out_strides=(8, 32), dilate_beyond=8
        ),
    ),
    # Label guidance at 1/4, and at 1/16 and 1/8.
    decode_head=dict(head, upsample=2),
    auxiliary_head=[
        dict(head, in_index=0, loss_decode=dict(type="CrossEntropyLoss", loss_weight=0.16)),
        dict(head, in_index=1, loss_decode=dict(type="CrossEntropyLoss", loss_weight=0.4)),
    ],
)
