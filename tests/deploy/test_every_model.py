"""Every recommended config and every paper's model, against its bundle on each back end.

The recommended configs learn the toy garden. The papers' models keep their full size, and so have random
weights; their `cpu` children are trained and compared in test_sdk.py, test_picking_overfit.py and
test_straw_and_crown_configs.py.
"""

import json
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope

import mmagri
from mmagri.card import ModelCard
from mmagri.data.capture import read_capture
from mmagri.engine.channels import keep_channels
from mmagri.engine.checkpoint import Checkpoint, write_checkpoint
from mmagri.engine.config import dicts_in, preparation_of, read_config
from mmagri.engine.networks import output_kind
from mmagri.engine.resolve import resolve_model
from mmagri.jobs import JOBS
from mmagri.runtime.agreement import agreement

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("mmdeploy"), reason="needs the export extra"),
]

BACKENDS = ["cpu", *(["openvino"] if find_spec("openvino") else [])]
RECOMMENDED = [name for job in JOBS.values() for name in (job.config, job.box_config) if name]
PAPERS = [
    "pruning/mask-rcnn_mnv3-eca_fpn_200e_tomato-branch.py",
    "picking/dc-yolov4_cspd53-dw_1000e_truss.py",
    "picking/icnet_mnv2_500e_stem.py",
    "impurity/mask-rcnn_x50-edge_fpn_100e_rice-straw.py",
    "spraying/b-mask-rcnn_r101_fpn_36e_tree-crown.py",
    "fruit/mask-rcnn_r50_fpn_40e_ripe-tomato-rgbdi.py",
]
ROLES = {
    "pruning": "branch",
    "truss": "pick",
    "stem": "peduncle",
    "impurity": "impurity",
    "spraying": "crown",
}


@pytest.fixture
def compare(garden, command, tmp_path):
    """Exports a checkpoint, and returns how many instances and targets agree in each photo."""

    def run(checkpoint):
        assert command("export", checkpoint, "--out", tmp_path / "bundle") == 0
        original = mmagri.load(checkpoint)
        captures = [read_capture(x, original.card.preparation.channels) for x in garden.glob("val/*.png")]
        wanted, counts = [original.predict(capture) for capture in captures], []
        for backend in BACKENDS:
            exported = mmagri.load(tmp_path / "bundle", backend=backend)
            for capture, expected in zip(captures, wanted, strict=True):
                actual = exported.predict(capture)
                found = agreement(expected, actual, original.score_threshold)
                assert found.problems == [], backend
                boxes = [
                    sorted(np.round(x.box).tolist() for x in result.instances)
                    for result in (expected, actual)
                ]
                np.testing.assert_allclose(*boxes, atol=1)
                assert all((x.mask is None) == (original.card.output == "boxes") for x in actual.instances)
                counts.append((found.metrics["instances"], found.metrics["targets"]))
        return np.array(counts)

    return run


@pytest.mark.parametrize("name", RECOMMENDED)
def test_a_recommended_config(name, learnt, compare):
    assert compare(learnt(name)).all()


def test_a_model_of_five_channels_exports_quantises_and_is_timed(learnt, compare, garden, command, tmp_path):
    checkpoint = learnt(JOBS["fruit"].config, ("rgb", "depth", "ir"))
    assert compare(checkpoint).all()
    out, photos = tmp_path / "int8", garden / "val"
    options = "--compare-on", photos, "--int8", "--data", garden
    assert command("export", checkpoint, "--out", out, *options) == 0
    stored = json.loads((out / "comparison.json").read_text())
    assert any(frame["targets"] for frame in stored["frames"][3:]) and stored["int8"]["int8"] > 0.5
    assert command("benchmark", out, "--frames", 1) == command("benchmark", out, photos, "--frames", 1) == 0


def test_both_picking_models_are_quantised_as_one(learnt, garden, command, tmp_path):
    truss, stem = (learnt(JOBS[job].config) for job in ("truss", "stem"))
    (settings := tmp_path / "garden.yaml").write_text(f"stem_to_truss: {6 / 36}")
    out, options = tmp_path / "bundle", ("--settings", settings, "--int8", "--data", garden)
    assert command("export", truss, "--stem", stem, "--out", out, *options) == 0
    for folder in (out, out / "stem"):
        assert b"QuantizeLinear" in (folder / "end2end.onnx").read_bytes()
    found = mmagri.load(out).predict(read_capture(garden / "val/100.png"))
    assert {target.kind for target in found.targets} == {"approach", "cut"}


@pytest.fixture
def random_checkpoint(spread, tmp_path):
    """Of a config at 160 px, with a few RoIs and detections, and a score threshold of 0."""

    def write(name, change=lambda model: None):
        config = read_config(f"mmagri::{name}")
        config.preparation = dict(long_side=160, short_side=160)
        resolve_model(config, 1, [])
        for part in dicts_in(config.model):
            part.update({"pretrained": False} if part.get("type") == "TimmBackbone" else {})
            part.update({"max_per_img": 8} if "max_per_img" in part else {})
        keep_channels(config, preparation := preparation_of(config))
        torch.manual_seed(0)
        with DefaultScope.overwrite_default_scope(config.default_scope):
            model = spread(revert_sync_batchnorm(MODELS.build(config.model)))
        with torch.no_grad():
            change(model)
        job, stored = (
            config.job.name,
            {"default_scope": config.default_scope, "model": config.to_dict()["model"]},
        )
        roles = (("a", ROLES[job]),) if job in ROLES else ()
        card = ModelCard(("a",), output_kind(model), preparation, stored, job, roles, score_threshold=0.0)
        card = replace(card, job_settings={"method": "paper"} if job == "pruning" else {})
        write_checkpoint(tmp_path / "best.pth", Checkpoint(card, model.state_dict()))
        return tmp_path / "best.pth"

    return write


@pytest.mark.smoke
@pytest.mark.parametrize("name", PAPERS)
def test_a_paper_s_model_at_its_full_size(name, random_checkpoint, compare):
    def fill_boxes(model):
        """Random masks hold no lateral that leaves a stem, but the paper's rule finds some among boxes."""
        if name.startswith("pruning"):
            model.roi_head.mask_head.conv_logits.bias += 9

    instances, targets = compare(random_checkpoint(name, fill_boxes)).sum(axis=0)
    assert instances and targets


def test_a_detector_that_finds_nothing_is_compared_without_its_thresholds(
    random_checkpoint, command, tmp_path
):
    def doubt(model):
        for layer in model.bbox_head.convs_pred:
            layer.bias -= 9

    checkpoint = random_checkpoint("picking/dc-yolov4_cspd53-dw_1000e_truss_cpu.py", doubt)
    assert command("export", checkpoint, "--out", tmp_path / "bundle") == 0
    stored = json.loads((tmp_path / "bundle/comparison.json").read_text())
    assert not any(frame["instances"] for frame in stored["frames"])
    assert stored["outputs"]["without_thresholds"] and stored["outputs"]["rows"] == 3 * 2 * 8
