import numpy as np
import onnxruntime
import pytest
import torch

from mmagri.card import ModelCard, Preparation
from mmagri.deploy import export
from mmagri.engine.networks import TorchNetwork, output_kind
from mmagri.errors import InputError

onnx = pytest.importorskip("onnx", reason="needs the export extra")

RNG = np.random.default_rng(1)
IMAGES = {
    "wide": RNG.standard_normal((1, 3, 96, 224), dtype=np.float32),
    "tall": RNG.standard_normal((1, 3, 352, 128), dtype=np.float32),
    "small": RNG.standard_normal((1, 3, 32, 64), dtype=np.float32),
    "blank": np.zeros((1, 3, 64, 64), dtype=np.float32),
}


def exported(model, path):
    preparation = Preparation(320, 256, (0, 0, 0), (1, 1, 1), rgb=True)
    export.export_onnx(model, ModelCard(("a", "b"), output_kind(model), preparation, {}), path)
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return lambda image: dict(zip(names, session.run(None, {"input": image}), strict=True))


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    if "dets" in actual:
        assert not any(values[:, -1].any() for values in actual.values())
        actual = {name: values[:, :-1] for name, values in actual.items()}
    for name, values in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (values.shape, values.dtype)
        if values.dtype == bool:
            assert np.count_nonzero(actual[name] != values) <= 1e-4 * values.size
        else:
            np.testing.assert_allclose(actual[name], values, rtol=1e-4, atol=2e-3, err_msg=name)


@pytest.mark.parametrize(
    "name",
    [
        "mask-rcnn",
        "fieldnet",
        pytest.param("dc-yolov4", marks=pytest.mark.slow),
        pytest.param("yolox", marks=pytest.mark.slow),
        pytest.param("icnet", marks=pytest.mark.slow),
        pytest.param("paper", marks=pytest.mark.slow),
        pytest.param("pspnet", marks=pytest.mark.slow),
        pytest.param("fcos", marks=pytest.mark.slow),
        pytest.param("faster-rcnn", marks=pytest.mark.slow),
        pytest.param("retinanet", marks=pytest.mark.slow),
        pytest.param("rtmdet-ins", marks=pytest.mark.slow),
    ],
)
def test_graph_gives_what_pytorch_gives(name, small_model, tmp_path, capfd, recwarn):
    model = small_model(name)
    capfd.readouterr()
    recwarn.clear()
    run = exported(model, tmp_path / "model.onnx")
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert {node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node} == {""}
    network = TorchNetwork(model, output_kind(model))
    for image in IMAGES.values():
        assert_same(run(image), network(image))
    assert next(iter(run(IMAGES["wide"]).values())).any()


@pytest.mark.parametrize(
    "changes",
    [
        {"test_cfg.rcnn.score_thr": 1.0},
        pytest.param({"test_cfg.rpn.min_bbox_size": 999}, marks=pytest.mark.slow),
    ],
    ids=["no detection", "no proposal"],
)
def test_empty_frame_gives_only_the_row_of_zeros(changes, small_model, tmp_path):
    model = small_model("mask-rcnn", changes)
    outputs = exported(model, tmp_path / "model.onnx")(IMAGES["wide"])
    assert [values.shape for values in outputs.values()] == [(1, 1, 5), (1, 1), (1, 1, 28, 28)]
    assert_same(outputs, TorchNetwork(model, "roi_masks")(IMAGES["wide"]))


@pytest.mark.slow
def test_unsupported_model_is_refused_and_leaves_pytorch_as_it_was(small_model, tmp_path):
    model = small_model("faster-rcnn")
    model.roi_head.bbox_head.bbox_coder.decode = lambda *args, **kwargs: (
        1 / 0 if torch.jit.is_tracing() else args[1]
    )
    topk = torch.topk
    with pytest.raises(InputError, match="FasterRCNN cannot be exported to ONNX: division by zero"):
        exported(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    assert torch.topk is topk


def test_missing_extra_says_what_to_install(small_model, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[export\]"):
        exported(small_model("pspnet"), tmp_path / "model.onnx")
