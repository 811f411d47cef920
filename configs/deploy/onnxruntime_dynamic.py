# One image of any height and width. Opset 16 brought the RoiAlign that matches mmcv's.
onnx_config = dict(
    type="onnx",
    opset_version=17,
    input_names=["input"],
    dynamic_axes=dict(input={2: "height", 3: "width"}),
)
backend_config = dict(type="onnxruntime")
