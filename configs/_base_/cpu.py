# What narrows a Mask R-CNN so that it learns in minutes on a CPU. Two base files cannot both set `model`, so
# a config inherits this file beside its parent, and then calls `_base_.merge(_base_.pop("cpu"))`.
width = 48
# Two samples a bin: the default takes one per feature cell, which is slow on a long box.
roi_extractor = dict(out_channels=width, roi_layer=dict(sampling_ratio=2))
cpu = dict(
    model=dict(
        backbone=dict(norm_eval=False),
        neck=dict(out_channels=width, norm_cfg=dict(type="GN", num_groups=8)),
        rpn_head=dict(in_channels=width, feat_channels=width),
        roi_head=dict(
            bbox_roi_extractor=roi_extractor,
            bbox_head=dict(in_channels=width, fc_out_channels=256, reg_class_agnostic=True),
            mask_roi_extractor=roi_extractor,
            mask_head=dict(
                in_channels=width,
                conv_out_channels=width,
                class_agnostic=True,
                norm_cfg=dict(type="GN", num_groups=8),
            ),
        ),
        train_cfg=dict(
            rpn=dict(assigner=dict(pos_iou_thr=0.5)),
            rpn_proposal=dict(nms_pre=200, max_per_img=200),
            rcnn=dict(sampler=dict(num=64)),
        ),
        test_cfg=dict(rpn=dict(nms_pre=200, max_per_img=200), rcnn=dict(max_per_img=40)),
    ),
    # No `paramwise_cfg`: it makes a group of every tensor, and stepping through those is slow.
    optim_wrapper=dict(optimizer=dict(_delete_=True, type="AdamW", lr=7e-4, weight_decay=0.01, fused=True)),
    param_scheduler=[dict(type="TrapezoidLR", rise=0.03, fall=0.7)],
)
