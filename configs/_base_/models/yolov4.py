# YOLOv4 as published. Its detector class is YOLOv3's, and levels are listed coarsest first.
model = dict(
    type="YOLOV3",
    data_preprocessor=dict(
        type="DetDataPreprocessor", mean=[114] * 3, std=[58] * 3, bgr_to_rgb=True, pad_size_divisor=32
    ),
    backbone=dict(type="CSPDarknet53"),
    neck=dict(type="YOLOV4Neck", in_channels=[1024, 512, 256], out_channels=[512, 256, 128]),
    bbox_head=dict(
        type="YOLOV4Head",
        num_classes=80,
        in_channels=[512, 256, 128],
        out_channels=[1024, 512, 256],
        anchor_generator=dict(
            type="YOLOAnchorGenerator",
            base_sizes=[
                [(142, 110), (192, 243), (459, 401)],
                [(36, 75), (76, 55), (72, 146)],
                [(12, 16), (19, 36), (40, 28)],
            ],
            strides=[32, 16, 8],
        ),
        bbox_coder=dict(type="YOLOV4BBoxCoder"),
        one_hot_smoother=0.1,
        loss_bbox=dict(type="CIoULoss", loss_weight=2.0),
    ),
    test_cfg=dict(
        conf_thr=0.05,
        score_thr=0.05,
        nms_pre=3000,
        min_bbox_size=0,
        nms=dict(type="nms", iou_threshold=0.45),
        max_per_img=300,
    ),
)
