"""What runs a bundle's graph: ONNX Runtime on the CPU, CUDA or TensorRT, or OpenVINO."""

import hashlib
import os
import platform
import re
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import cv2
import numpy as np
import onnxruntime

from mmagri.errors import InputError

DEFAULT = "auto"
_TENSORRT, _CUDA, _CPU = (f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU"))
# Each provider leaves the operators that it lacks to the next.
_PROVIDERS = {
    DEFAULT: (_TENSORRT, _CUDA, _CPU),
    "onnxruntime": (_TENSORRT, _CUDA, _CPU),
    "cpu": (_CPU,),
    "cuda": (_CUDA, _CPU),
    "tensorrt": (_TENSORRT, _CUDA, _CPU),
    "tensorrt-fp16": (_TENSORRT, _CUDA, _CPU),
}
NAMES = (*_PROVIDERS, "openvino")
_FLEXIBLE = (DEFAULT, "onnxruntime")
"""These take what is present. Any other back end is used or refused, never replaced."""
_NAMES_A_FILE = re.compile(rb"location(?<=[\x00\x08]location)")
"""The key of ONNX's external data, after its length. OpenVINO and old ONNX Runtimes would read that file."""
OPENVINO_ERRORS = (InputError, RuntimeError, ImportError, OSError)
"""Its install may be broken, or lack an operator that the version at export had."""
MAX_THREADS = 1024
MAX_COMPILED_SHAPES = 2
"""A camera gives one, and photos are wide or tall. Each takes about a second to compile."""


@dataclass(frozen=True)
class Backend:
    name: str = DEFAULT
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
        elif self.name not in _FLEXIBLE and _installed(self.name)[0] != _PROVIDERS[self.name][0]:
            raise InputError(
                f"This ONNX Runtime has no {_PROVIDERS[self.name][0]}. Install onnxruntime-gpu in place of "
                "onnxruntime, or choose the back end cpu."
            )

    @property
    def thread_count(self) -> int:
        """0 leaves it to the library. ONNX Runtime's own count ignores taskset and containers."""
        return self.threads or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)

    def open(
        self, graph: bytes, int8: bool = False, prefer_openvino: bool = False
    ) -> "OnnxNetwork | OpenVinoNetwork":
        """`prefer_openvino` says that OpenVINO agreed at export, and beats ONNX Runtime on an x86 CPU."""
        if _NAMES_A_FILE.search(graph):
            raise RuntimeError("it names other files as its weights.")
        if self.name == "openvino":
            return OpenVinoNetwork(graph, self)
        # TensorRT refuses the unsigned activations that a CPU wants, and CUDA would only emulate them.
        on_cpu = self.name in _FLEXIBLE and (int8 or _installed(self.name)[0] == _CPU)
        if self.name == DEFAULT and on_cpu and prefer_openvino and has_fast_openvino():
            with suppress(*OPENVINO_ERRORS):
                return OpenVinoNetwork(graph, self, falls_back=True)
        return OnnxNetwork(graph, Backend("cpu", self.threads) if on_cpu else self)


def has_fast_openvino() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64") and find_spec("openvino") is not None


def _installed(backend_name: str) -> list[str]:
    return [name for name in _PROVIDERS[backend_name] if name in onnxruntime.get_available_providers()]


def _session_options(threads: int) -> onnxruntime.SessionOptions:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    # A thread that spins between frames takes a core from the masks and the geometry.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _provider_options(provider: str, backend: Backend, graph: bytes) -> dict[str, Any]:
    if provider == _CUDA:
        # An exhaustive search stalls on every new input size, and TF32 would move the results.
        options: dict[str, Any] = {"cudnn_conv_algo_search": "HEURISTIC"}
        major, minor = map(int, onnxruntime.__version__.split(".")[:2])
        if (major, minor) >= (1, 18):
            options["use_tf32"] = 0
        else:  # it would refuse that option, so tell NVIDIA's libraries themselves
            os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
        return options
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
    """When a provider fails, ONNX Runtime takes the next but drops its options. We then start it again."""

    def __init__(self, graph: bytes, backend: Backend) -> None:
        self._graph, self._backend = graph, backend
        self._start(_installed(backend.name))
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        outputs = self._session.run(None, {"input": batch})
        if self._session.get_providers()[0] != self._provider:  # TensorRT builds its engine only now
            self._start(self._session.get_providers())
            return self(batch)
        return dict(zip(self._names, outputs, strict=True))

    def _start(self, wanted: list[str]) -> None:
        backend = self._backend
        providers = [(name, _provider_options(name, backend, self._graph)) for name in wanted]
        options = _session_options(backend.thread_count)
        self._session = onnxruntime.InferenceSession(self._graph, options, providers)
        self._provider = self._session.get_providers()[0]
        self.description = f"ONNX Runtime {onnxruntime.__version__}, {self._provider}"
        if backend.name not in _FLEXIBLE:
            self._session.disable_fallback()
            if self._provider != wanted[0]:
                raise RuntimeError(f"{wanted[0]} did not start. Check the GPU's driver and libraries.")
        elif self._provider != wanted[0]:
            self._start(wanted[1:])


def import_openvino() -> ModuleType:
    """Importing OpenVINO reports to Intel, unless its telemetry package cannot be imported. So it cannot."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return import_module("openvino")


class OpenVinoNetwork:
    """Compiles the graph for each of the first shapes that it is given, which is faster than for any shape.

    Under the default back end, ONNX Runtime takes further shapes and forked processes. OpenVINO's int8 for
    any shape is reported to crash on processors with AMX.
    """

    _threads_process: int | None = None
    """The process that started OpenVINO's threads. A forked child lacks them, and would hang."""

    def __init__(self, graph: bytes, backend: Backend, falls_back: bool = False) -> None:
        """With `falls_back`, ONNX Runtime takes over for good once OpenVINO fails."""
        self._falls_back, self._has_failed = falls_back, False
        # OpenVINO would read any format. ONNX Runtime refuses all but its own.
        options = _session_options(1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._names = [x.name for x in onnxruntime.InferenceSession(graph, options, [_CPU]).get_outputs()]
        openvino = import_openvino()
        self._graph, self._backend, self._core = graph, backend, openvino.Core()
        self._model = self._core.read_model(graph)
        self._requests: dict[tuple[int, ...] | None, Any] = {}
        self._busy = threading.Lock()
        self.description = f"OpenVINO {openvino.__version__.partition('-')[0]}, CPU"

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        is_forked = self._threads_process not in (None, os.getpid())
        has_room = batch.shape in self._requests or len(self._requests) < MAX_COMPILED_SHAPES
        if self._backend.name == DEFAULT and (self._has_failed or is_forked or not has_room):
            return self._spare(batch)
        if is_forked:
            raise InputError("OpenVINO cannot run in a forked process. Start it with the method `spawn`.")
        shape = batch.shape if has_room else None
        try:
            with self._busy:
                if shape not in self._requests:
                    self._requests[shape] = self._compile(shape).create_infer_request()
                outputs = self._requests[shape].infer([batch], share_inputs=True)
        except OPENVINO_ERRORS:
            if not self._falls_back:
                raise
            self._has_failed, self.description = True, self._spare.description
            return self._spare(batch)
        return dict(zip(self._names, outputs.to_tuple(), strict=True))

    @cached_property
    def _spare(self) -> OnnxNetwork:
        return OnnxNetwork(self._graph, Backend("cpu", self._backend.threads))

    def _compile(self, shape: tuple[int, ...] | None) -> Any:
        OpenVinoNetwork._threads_process = os.getpid()
        settings = {
            # Its default is 16 bits wherever the processor has them, which moves the results.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": self._backend.thread_count,
            "ENABLE_CPU_PINNING": False,
        }
        model = self._model.clone()
        try:
            if shape is not None:
                model.reshape(list(shape))
            return self._core.compile_model(model, "CPU", settings)
        except RuntimeError as error:
            cause = str(error).strip()[-600:]
            raise InputError(
                f"OpenVINO cannot compile the network: {cause}\nUse the back end cpu."
            ) from error


_opencv_thread_counts: list[int] = []


def _stop_opencv_threads() -> None:
    """A forked child would inherit the pool's locks, but not the threads that hold them, and hang."""
    _opencv_thread_counts.append(cv2.getNumThreads())
    cv2.setNumThreads(1)


def _restore_opencv_threads() -> None:
    cv2.setNumThreads(_opencv_thread_counts.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_stop_opencv_threads,
        after_in_parent=_restore_opencv_threads,
        after_in_child=_restore_opencv_threads,
    )
