# MMDetection's CenterNet. Its own config also sets a schedule, so it cannot be inherited beside the paper's.
_base_ = "../_base_/training/truss-1000e.py"

model = dict(
    type="CenterNet",
    data_preprocessor=dict(type="DetDataPreprocessor", mean=None, std=None, pad_size_divisor=32),
    backbone=dict(type="TimmBackbone", name="resnet18.a1_in1k", out_strides=(32,)),
    neck=dict(
        type="CTResNetNeck",
        in_channels=512,
        num_deconv_filters=(256, 128, 64),
        num_deconv_kernels=(4, 4, 4),
        use_dcn=False,
    ),
    bbox_head=dict(type="CenterNetHead", num_classes=80, in_channels=64, feat_channels=64),
    test_cfg=dict(topk=100, local_maximum_kernel=3, max_per_img=100),
)
