# For every model: one image of any height and width, in standard operators. `mmagri export` uses this.
# Opset 16 brought the RoiAlign that matches mmcv's.
onnx_config = dict(
    type="onnx",
    opset_version=17,
    input_names=["input"],
    dynamic_axes=dict(input={2: "height", 3: "width"}),
)
backend_config = dict(type="onnxruntime")

# MMDeploy's single-stage rewrites read these. Where a detector's own `test_cfg` has the setting, that wins.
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
    ),
)
