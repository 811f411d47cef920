_base_ = "./onnxruntime_dynamic.py"

# MMDeploy's single-stage rewrites read these. Export replaces them with the model's own `test_cfg` values.
codebase_config = dict(
    type="mmdet",
    task="ObjectDetection",
    post_processing=dict(
        score_threshold=0.05,
        confidence_threshold=-1,
        iou_threshold=0.5,
        max_output_boxes_per_class=100,
        pre_top_k=-1,
        keep_top_k=100,
        background_label_id=-1,
        export_postprocess_mask=False,
    ),
)
