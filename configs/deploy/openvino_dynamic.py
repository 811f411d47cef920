# The same graph, compared with the checkpoint on OpenVINO.
_base_ = "./onnxruntime_dynamic.py"

backend_config = dict(type="openvino")
