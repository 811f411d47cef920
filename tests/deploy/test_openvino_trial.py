"""Which bundles export lets prefer OpenVINO."""

import json
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from torch import nn

from mmagri.apis import export
from mmagri.deploy.compare import Disagreement
from mmagri.deploy.quantise import Measurement, check_drift
from mmagri.engine.networks import TorchNetwork
from mmagri.results import Instance
from mmagri.runtime import backends
from mmagri.runtime.bundle import CARD_FILE
from tests.streams import painted_model

onnx = pytest.importorskip("onnx", reason="needs the export extra")
pytestmark = pytest.mark.skipif(not backends.has_fast_openvino(), reason="needs the openvino extra, on x86")

GRAPH = """<ir_version: 8, opset_import: ["": 17]>
    same (float[1, 3, H, W] input) => (float[1, 3, H, W] probabilities) { probabilities = Relu(input) }"""


@pytest.mark.parametrize("hindrance", [None, "stem model", "finds nothing", "cannot compile"])
def test_openvino_is_preferred_only_where_it_was_shown_to_agree(hindrance, monkeypatch, tmp_path, capsys):
    def compare(checkpoint, bundle, frames, outputs):
        bundle[0][1](np.zeros((1, 3, 4, 4), np.float32))
        outputs.rows = int(hindrance != "finds nothing")

    monkeypatch.setattr(export, "compare", compare)
    monkeypatch.setattr(export, "export_onnx", lambda *x: onnx.save(onnx.parser.parse_model(GRAPH), x[2]))
    monkeypatch.setattr(export._Export, "_compare_without_thresholds", Mock())
    if hindrance == "cannot compile":
        failing = Mock(side_effect=RuntimeError("no such operator"))
        monkeypatch.setattr(backends.import_openvino().Core, "compile_model", failing)
    card = painted_model()[0]
    if hindrance == "stem model":
        card = replace(card, job="stem", roles=(("main_stem", "main_stem"), ("lateral", "peduncle")))
    network = Mock(TorchNetwork, model=nn.ModuleDict({"block": nn.ModuleDict({"attn": nn.Identity()})}))
    export._Export(None, backends.Backend("cpu"), {}).write([(card, network)], tmp_path)
    assert json.loads((tmp_path / CARD_FILE).read_text())["prefer_openvino"] == (hindrance is None)
    assert ("no such operator" in capsys.readouterr().err) == (hindrance == "cannot compile")


def test_int8_in_openvino_is_judged_by_its_instances_and_not_by_the_noise_of_a_metric():
    def measured(metric, width):
        return Measurement(metric, 1.0, [[Instance("a", 0.9, (0, 0, width, 100))]])

    full, accepted = measured(0.55, 100), measured(0.545, 96)
    check_drift(full, accepted, measured(0.53, 104))
    with pytest.raises(Disagreement, match=r"by 10\.0%, against 4\.0%"):
        check_drift(full, accepted, measured(0.55, 90))
    with pytest.raises(Disagreement, match=r"scores 51\.0%"):
        check_drift(full, accepted, measured(0.51, 100))
    with pytest.raises(Disagreement, match="more harmful cuts"):
        check_drift(full, accepted, replace(full, harmful_cuts=1))
