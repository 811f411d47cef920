"""What runs a bundle's graph: ONNX Runtime on the CPU, CUDA or TensorRT, or OpenVINO."""

import hashlib
import os
import sys
import threading
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnxruntime

from mmagri.errors import InputError

DEFAULT = "onnxruntime"
_TENSORRT, _CUDA, _CPU = (f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU"))
# Each provider leaves the operators that it lacks to the next.
_PROVIDERS = {
    DEFAULT: (_TENSORRT, _CUDA, _CPU),
    "cpu": (_CPU,),
    "cuda": (_CUDA, _CPU),
    "tensorrt": (_TENSORRT, _CUDA, _CPU),
    "tensorrt-fp16": (_TENSORRT, _CUDA, _CPU),
}
NAMES = (*_PROVIDERS, "openvino")
MAX_THREADS = 1024


@dataclass(frozen=True)
class Backend:
    name: str = DEFAULT
    """The default takes what is present. Any other is used or refused, never replaced."""
    threads: int | None = None
    """By default, one for each core that the process may use."""

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise InputError(f"There is no back end named {self.name!r}. Choose from: {', '.join(NAMES)}.")
        if self.threads is not None and not (
            isinstance(self.threads, int) and 0 < self.threads <= MAX_THREADS
        ):
            raise InputError(f"Threads must be a whole number from 1 to {MAX_THREADS}, not {self.threads!r}.")
        if self.name == "openvino":
            if find_spec("openvino") is None:
                raise InputError("OpenVINO is not installed. Run: pip install openvino")
        elif self.name != DEFAULT and _PROVIDERS[self.name][0] not in onnxruntime.get_available_providers():
            raise InputError(
                f"This ONNX Runtime has no {_PROVIDERS[self.name][0]}. Install onnxruntime-gpu in place of "
                "onnxruntime, or choose the back end cpu."
            )

    @property
    def thread_count(self) -> int:
        """0 leaves it to the library. ONNX Runtime's own count ignores taskset and containers."""
        return self.threads or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)

    def open(self, graph: bytes, int8: bool = False) -> "OnnxNetwork | OpenVinoNetwork":
        if self.name == "openvino":
            return OpenVinoNetwork(graph, self)
        # TensorRT refuses the unsigned activations that a CPU wants, and CUDA would only emulate them.
        return OnnxNetwork(graph, Backend("cpu", self.threads) if int8 and self.name == DEFAULT else self)


def _session_options(threads: int) -> onnxruntime.SessionOptions:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    # A thread that spins between frames takes a core from the masks and the geometry.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A graph can name other files as its weights. Nothing lies below this path, so none is read.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    return options


def _provider_options(provider: str, backend: Backend, graph: bytes) -> dict[str, Any]:
    if provider == _CUDA:
        # TF32 would move the results, and an exhaustive search stalls on every new input size.
        return {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
    if provider == _TENSORRT:
        # An engine takes minutes to build. ONNX Runtime's name for it does not depend on the weights.
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        cache = caches / "mmagri" / backend.name / hashlib.sha256(graph).hexdigest()[:16]
        cache.mkdir(parents=True, exist_ok=True)
        return {
            "trt_fp16_enable": backend.name == "tensorrt-fp16",
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": str(cache),
        }
    return {}


class OnnxNetwork:
    def __init__(self, graph: bytes, backend: Backend) -> None:
        wanted = [name for name in _PROVIDERS[backend.name] if name in onnxruntime.get_available_providers()]
        providers = [(name, _provider_options(name, backend, graph)) for name in wanted]
        self._session = onnxruntime.InferenceSession(graph, _session_options(backend.thread_count), providers)
        self._names = [output.name for output in self._session.get_outputs()]
        provider = self._session.get_providers()[0]
        if backend.name != DEFAULT:
            self._session.disable_fallback()
            if provider != wanted[0]:
                raise RuntimeError(f"{wanted[0]} did not start. Check the GPU's driver and libraries.")
        self.description = f"ONNX Runtime {onnxruntime.__version__}, {provider}"

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self._names, self._session.run(None, {"input": batch}), strict=True))


def import_openvino() -> ModuleType:
    """Importing OpenVINO reports to Intel, unless its telemetry package cannot be imported. So it cannot."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return import_module("openvino")


class OpenVinoNetwork:
    def __init__(self, graph: bytes, backend: Backend) -> None:
        # OpenVINO would read any format, and any file that the graph names. ONNX Runtime refuses both.
        options = _session_options(1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._names = [x.name for x in onnxruntime.InferenceSession(graph, options, [_CPU]).get_outputs()]
        openvino = import_openvino()
        core = openvino.Core()
        settings = {
            # Its default is 16 bits wherever the processor has them, which moves the results.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": backend.thread_count,
            "ENABLE_CPU_PINNING": False,
        }
        self._request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()
        self._busy, self._process = threading.Lock(), os.getpid()
        self.description = f"OpenVINO {openvino.__version__.partition('-')[0]}, CPU"

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        if os.getpid() != self._process:  # its threads are not in a forked child, which would hang
            raise InputError("OpenVINO cannot run in a forked process. Start it with the method `spawn`.")
        with self._busy:
            outputs = self._request.infer([batch], share_inputs=True)
        return dict(zip(self._names, outputs.to_tuple(), strict=True))
