import multiprocessing
import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest

import mmagri
from mmagri.card import ModelCard, Preparation
from mmagri.errors import InputError
from mmagri.runtime import backends
from mmagri.runtime.backends import Backend
from mmagri.runtime.bundle import NETWORK_FILE, seal_bundle

onnx = pytest.importorskip("onnx", reason="needs the export extra")

# Not `importorskip`, since a plain import of OpenVINO sends telemetry.
needs_openvino = pytest.mark.skipif(find_spec("openvino") is None, reason="needs the openvino extra")
ON_THE_CPU = ["auto", "cpu", pytest.param("openvino", marks=needs_openvino)]
TENSORRT, CUDA, CPU = (f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU"))
FRAME = np.full((32, 64, 3), 100, np.uint8)
FRAME[4:12, 8:40] = (100, 100, 110)


@pytest.fixture
def red_finder(tmp_path):
    """A bundle whose one class is the pixels with at least 6 more red than green."""
    graph = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        red (float[1, 3, H, W] input) => (float[1, 2, H, W] probabilities) {
            logits = Conv(input, weights, bias)
            probabilities = Softmax<axis = 1>(logits)
        }""")
    for name, values in (("weights", [[[[0]]] * 3, [[[1]], [[-1]], [[0]]]]), ("bias", [0, -5.5])):
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    (folder := tmp_path / "bundle").mkdir()
    onnx.save(graph, folder / NETWORK_FILE)
    seal_bundle(folder, ModelCard(("red",), "semantic", Preparation(64, 32, (0,) * 3, (1,) * 3, True), {}))
    return folder


@pytest.mark.parametrize("backend", ON_THE_CPU)
def test_each_back_end_gives_the_hand_calculated_result_at_any_size(red_finder, backend):
    model = mmagri.load(red_finder, backend=backend)
    for frame, box in ((FRAME, (8, 4, 40, 12)), (FRAME.swapaxes(0, 1), (4, 8, 12, 40))):
        (found,) = model(frame).instances
        assert (found.box, found.score) == (box, pytest.approx(1 / (1 + np.exp(-4.5))))


@pytest.mark.parametrize("backend", ON_THE_CPU)
def test_no_back_end_reads_a_file_that_the_graph_names(red_finder, backend, monkeypatch):
    card, path = mmagri.load(red_finder).card, red_finder / NETWORK_FILE
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="outside.bin", size_threshold=0)
    seal_bundle(red_finder, card)
    monkeypatch.chdir(red_finder)
    with pytest.raises(InputError, match="cannot load"):
        mmagri.load(red_finder, backend=backend)


@needs_openvino
def test_openvino_runs_on_one_thread_and_never_reaches_its_telemetry(red_finder, tmp_path):
    """A stand-in for the telemetry package comes first on the path, so even a failure sends nothing."""
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('telemetry was imported')")
    program = (
        "import sys, cv2, mmagri; model = mmagri.load(sys.argv[1], backend='openvino', threads=1); "
        "import openvino.tools.ovc; print(cv2.getNumThreads(), model.network.description[:8])"
    )
    path = os.pathsep.join([str(tmp_path), *sys.path])
    run = dict(capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path})
    done = subprocess.run([sys.executable, "-c", program, red_finder], **run)
    assert (done.stdout, done.stderr) == ("1 OpenVINO\n", "")
    assert "telemetry was imported" in subprocess.run([sys.executable, "-c", "import openvino"], **run).stderr


@pytest.fixture
def preferring_openvino(red_finder):
    if not backends.has_fast_openvino():
        pytest.skip("needs the openvino extra, on x86")
    seal_bundle(red_finder, mmagri.load(red_finder).card, prefer_openvino=True)
    return red_finder


def test_the_default_is_openvino_only_where_it_agreed_and_is_installed(preferring_openvino, monkeypatch):
    def loaded_in(**options):
        return mmagri.load(preferring_openvino, **options).network.description[:4]

    assert (loaded_in(), loaded_in(backend="onnxruntime")) == ("Open", "ONNX")
    with monkeypatch.context() as without:
        without.setattr(backends, "find_spec", lambda name: None)
        assert loaded_in() == "ONNX"
    seal_bundle(preferring_openvino, mmagri.load(preferring_openvino).card)
    assert loaded_in() == "ONNX"


@pytest.mark.parametrize("error", [ImportError, OSError])
def test_the_default_falls_back_from_a_broken_openvino(preferring_openvino, monkeypatch, error):
    monkeypatch.setattr(backends, "import_openvino", Mock(side_effect=error))
    assert mmagri.load(preferring_openvino).network.description.startswith("ONNX")


def test_only_the_default_falls_back_when_openvino_cannot_compile(preferring_openvino, monkeypatch):
    monkeypatch.setattr(backends.import_openvino().Core, "compile_model", Mock(side_effect=RuntimeError))
    model = mmagri.load(preferring_openvino)
    assert len(model(FRAME).instances) == 1 and model.network.description.startswith("ONNX")
    with pytest.raises(InputError, match="cannot compile"):
        mmagri.load(preferring_openvino, backend="openvino")(FRAME)


@pytest.mark.parametrize(("backend", "compiled"), [("auto", 2), ("openvino", 3)])
def test_ever_new_shapes_are_not_compiled_one_by_one(preferring_openvino, backend, compiled):
    network = mmagri.load(preferring_openvino, backend=backend).network
    outputs = [network(np.zeros((1, 3, 4, width), np.float32))["probabilities"] for width in range(1, 6)]
    for width, probabilities in enumerate(outputs, 1):
        np.testing.assert_allclose(probabilities[0, 1], np.full((4, width), 1 / (1 + np.exp(5.5))), 1e-4)
    assert len(network._requests) == compiled


def test_a_forked_child_goes_on_with_the_default_back_end(preferring_openvino):
    model = mmagri.load(preferring_openvino, threads=2)
    boxes = [x.box for x in model(FRAME).instances]
    processes = multiprocessing.get_context("fork")
    child = processes.Process(target=lambda: sys.exit([x.box for x in model(FRAME).instances] != boxes))
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_the_thread_limit_reaches_onnx_runtime(red_finder):
    network = Backend("cpu", threads=3).open((red_finder / NETWORK_FILE).read_bytes())
    assert network._session.get_session_options().intra_op_num_threads == 3


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A stand-in for onnxruntime-gpu. It notes the providers asked for, and starts those that `work`."""
    state = SimpleNamespace(asked={}, work=[TENSORRT, CUDA, CPU])

    def session(graph, options, providers):
        state.asked = dict(providers)
        names = list(state.asked)
        return SimpleNamespace(
            get_outputs=list,
            get_providers=lambda: [name for name in names if name in state.work],
            disable_fallback=list,
            run=lambda *_: [],
        )

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, "Azure", CPU])
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(os, "environ", {**os.environ})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return state


@pytest.mark.parametrize(
    ("name", "int8", "providers"),
    [
        ("onnxruntime", False, [TENSORRT, CUDA, CPU]),
        ("auto", False, [TENSORRT, CUDA, CPU]),
        ("auto", True, [CPU]),
        ("cuda", False, [CUDA, CPU]),
        ("cpu", False, [CPU]),
    ],
)
def test_gpu_providers_are_used_where_present(gpu, name, int8, providers):
    Backend(name).open(b"graph", int8)
    assert list(gpu.asked) == providers


def test_each_graph_and_precision_has_its_own_tensorrt_cache(gpu):
    asked = []
    for name, graph in (("tensorrt", b"a"), ("tensorrt", b"b"), ("tensorrt-fp16", b"a")):
        Backend(name).open(graph)
        asked.append(gpu.asked[TENSORRT])
    assert len({options["trt_engine_cache_path"] for options in asked}) == 3
    assert [options["trt_fp16_enable"] for options in asked] == [False, False, True]


def test_a_named_gpu_that_does_not_start_is_not_replaced_by_the_cpu(red_finder, gpu):
    gpu.work = [CPU]
    assert mmagri.load(red_finder).network.description.endswith(CPU)
    with pytest.raises(InputError, match=f"{CUDA} did not start"):
        mmagri.load(red_finder, backend="cuda")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "tpu"}, "Choose from: auto, onnxruntime, cpu"),
        ({"backend": "tensorrt"}, "onnxruntime-gpu"),
        ({"backend": "openvino"}, "pip install openvino"),
        ({"threads": 0}, "from 1 to"),
        ({"threads": 1.5}, "whole number"),
    ],
)
def test_a_back_end_that_cannot_be_had_says_why(red_finder, monkeypatch, options, message):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CPU])
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=message):
        mmagri.load(red_finder, **options)


def test_a_checkpoint_has_no_back_end(tmp_path, command, capsys):
    (checkpoint := tmp_path / "best.pth").touch()
    assert command("test", checkpoint, "--data", tmp_path / "data", "--backend", "cpu") == 2
    assert "mmagri export" in capsys.readouterr().err


@pytest.mark.parametrize("fails_at_first_frame", [False, True])
def test_cuda_is_started_with_our_options_when_tensorrt_fails(gpu, monkeypatch, fails_at_first_frame):
    monkeypatch.setattr(onnxruntime, "__version__", "1.18.0")
    gpu.work = [TENSORRT] * fails_at_first_frame + [CUDA, CPU]
    network = Backend().open(b"graph")
    gpu.work = [CUDA, CPU]
    network(FRAME)
    assert gpu.asked == {CUDA: {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}, CPU: {}}
    assert network.description.endswith(CUDA)


def test_an_old_onnx_runtime_is_not_given_an_option_that_it_refuses(gpu, monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.17.3")
    Backend("cuda").open(b"graph")
    assert gpu.asked[CUDA] == {"cudnn_conv_algo_search": "HEURISTIC"}
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == "0"
