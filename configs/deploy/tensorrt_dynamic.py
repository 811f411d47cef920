# UNTESTED: this has never run on a GPU.
# ONNX Runtime's TensorRT provider builds and caches the engines, and the comparison runs on them.
_base_ = "./onnxruntime_dynamic.py"

backend_config = dict(type="tensorrt", common_config=dict(fp16_mode=False))
