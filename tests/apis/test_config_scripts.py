"""`print_config`, `browse_dataset` and `get_flops` in tools/."""

import runpy
from pathlib import Path

import cv2
import pytest
from mmengine.config import Config

from mmagri.apis.configs import model_cost

PAPER = "mmagri::pruning/mask-rcnn_mnv3-eca_fpn_200e_tomato-branch_cpu.py"


@pytest.fixture
def script(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            runpy.run_path(str(Path(__file__).parents[2] / "tools" / f"{name}.py"), run_name="__main__")
        return stopped.value.code

    return run


def test_the_printed_config_is_fitted_to_the_data(script, toy, capsys):
    assert script("print_config", toy.config, "--data", toy.data) == 0
    printed = Config.fromstring(capsys.readouterr().out, ".py")
    assert printed.model.head.num_classes == 2 and printed.train_cfg.type == "BudgetLoop"


@pytest.mark.parametrize("config", ["pruning", PAPER, "mmagri::picking/icnet_mnv2_500e_stem_cpu.py"])
def test_augmented_samples_are_drawn_with_their_labels(script, toy, tmp_path, monkeypatch, config):
    drawn = []
    monkeypatch.setattr("mmagri.results.drawing.draw_result", lambda bgr, x: drawn.append((bgr, x)) or bgr)
    roles = ("--role", "lateral=peduncle") if "stem" in config else ()
    assert (
        script("browse_dataset", config, "--data", toy.data, "--out", tmp_path / "a", "--count", 4, *roles)
        == 0
    )
    assert len(list((tmp_path / "a").iterdir())) == 4
    laterals = [
        (bgr, x.mask) for bgr, result in drawn for x in result.instances if x.label == "lateral" and x.mask
    ]
    assert laterals
    for bgr, mask in laterals:
        blue, green, red, _ = cv2.mean(bgr, mask.to_full(bgr.shape[1::-1]).astype("uint8"))
        assert green > max(blue, red) + 20


def test_flops_are_those_of_the_layers_sizes(tmp_path, script, capsys):
    config = tmp_path / "tiny.py"
    config.write_text("""
_base_ = "mmagri::_base_/data.py"
default_scope, preparation = "mmseg", dict(long_side=64, short_side=32)
model = dict(
    type="EncoderDecoder",
    backbone=dict(type="ColourBackbone"),
    decode_head=dict(
        type="FCNHead", in_channels=3, channels=4, num_convs=1, concat_input=False, num_classes=9
    ),
)
""")
    # A 3x3 convolution from 3 to 4 channels, and a 1x1 from 4 to the background and two classes.
    assert model_cost(str(config), {}, 2, None) == ((1, 3, 32, 64), 108 + 4 + 12 + 3, (108 + 12) * 32 * 64)
    assert script("get_flops", "pruning", "--size", 60, 64) == 0
    assert "Input: (1, 3, 64, 64)" in capsys.readouterr().out
