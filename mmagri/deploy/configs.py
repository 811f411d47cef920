"""Deploy configs, in MMDeploy's form: see configs/deploy/."""

from pathlib import Path

from mmengine import Config

from mmagri.errors import InputError
from mmagri.upstream.configs import config_folder

MIN_OPSET = 16
_BACKENDS = {"onnxruntime": "cpu", "openvino": "openvino", "tensorrt": "tensorrt"}


def read_deploy_config(path: Path | None = None) -> Config:
    """The default config, with what `path` changes."""
    folder = config_folder() / "deploy"
    config = Config.fromfile(folder / "onnxruntime_dynamic.py")
    if path is None:
        return config
    try:
        given = Config.fromfile(path)
        kind = given.backend_config.type
        config.merge_from_dict(given.to_dict(), allow_list_keys=False)
        onnx = config.onnx_config
        fits = (
            onnx.opset_version >= MIN_OPSET and onnx.input_names == ["input"] and not onnx.get("input_shape")
        )
    except Exception as error:  # a config is the user's own program, and can fail in any way
        raise InputError(f"{path} is not a deploy config ({error}). Name one from {folder}.") from error
    if kind not in _BACKENDS or not fits:
        raise InputError(
            f"{path} cannot make a bundle, which needs opset {MIN_OPSET} or later, one input named `input` "
            f"with no fixed shape, and a back end among {', '.join(_BACKENDS)}. Inherit a config in {folder}."
        )
    return config


def backend_of(config: Config) -> str:
    """The name in `runtime.backends` of what the bundle is compared on."""
    settings = config.backend_config
    is_half = settings.type == "tensorrt" and settings.get("common_config", {}).get("fp16_mode")
    return "tensorrt-fp16" if is_half else _BACKENDS[settings.type]
