import mmagri.datasets
import mmagri.models

# isort: split
import pytest
import torch
from mmengine.optim import OptimWrapper
from mmengine.registry import MODELS, PARAM_SCHEDULERS, DefaultScope
from torch import nn

from mmagri.engine.checkpoint import read_checkpoint
from mmagri.engine.config import is_semantic, read_config
from mmagri.upstream.configs import config_folder

YOLO, DC_YOLO = "yolov4_cspd53_1000e_truss", "dc-yolov4_cspd53-dw_1000e_truss"
ICNET = "icnet_mnv2_500e_stem"
PAPER_CONFIGS = sorted(path.stem for path in (config_folder() / "picking").glob("*00e_*.py"))


def read(name):
    return read_config(f"mmagri::picking/{name}.py")


def build(name):
    config = read(name)
    with DefaultScope.overwrite_default_scope(config.default_scope):
        return MODELS.build(config.model)


def test_yolov4_has_its_published_size():
    with torch.device("meta"):
        model = build(YOLO)
    assert model.bbox_head.num_classes == 80
    assert sum(weight.numel() for weight in model.parameters()) == pytest.approx(64.4e6, abs=0.1e6)


def test_dc_yolo_makes_every_3x3_of_its_stages_depthwise():
    with torch.device("meta"):
        stages = build(DC_YOLO).backbone.stages
    spatial = [x for x in stages.modules() if isinstance(x, nn.Conv2d) and x.kernel_size == (3, 3)]
    assert len(spatial) == 5 + 23 and all(x.groups == x.in_channels for x in spatial)


def test_icnets_branches_share_their_early_layers():
    model = build(f"{ICNET}_cpu").eval()
    network, seen = model.backbone.backbone.network, {"first": [], "last": []}
    for name, layer in (("first", network.conv_stem), ("last", network.blocks[-1])):
        layer.register_forward_hook(lambda _, __, out, name=name: seen[name].append(128 // out.shape[-1]))
    images = torch.randn(1, 3, 128, 128)
    assert [128 // x.shape[-1] for x in model.backbone(images)] == [8, 16, 32]
    assert seen == {"first": [8, 4], "last": [32]}

    features, heads = model.extract_feat(images), [*model.auxiliary_head, model.decode_head]
    assert [128 // head(features).shape[-1] for head in heads] == [16, 8, 4]
    paper = read(ICNET).model
    assert [x.loss_decode.loss_weight for x in (*paper.auxiliary_head, paper.decode_head)] == [0.16, 0.4, 1]


@pytest.mark.parametrize(
    ("name", "rates"),
    [(DC_YOLO, {0: 1e-3, 100: 9e-4, 449: 6.561e-4, 450: 1e-4, 550: 9e-5}), (ICNET, {99: 5e-4, 100: 5e-6})],
)
def test_learning_rates_are_the_papers(name, rates):
    config = read(name)
    optimiser = OptimWrapper(torch.optim.SGD([torch.zeros(1)], config.optim_wrapper.optimizer.lr))
    schedulers = [PARAM_SCHEDULERS.build({**x, "optimizer": optimiser}) for x in config.param_scheduler]
    found = []
    for _ in range(max(rates) + 1):
        found += optimiser.get_lr()["lr"]
        optimiser.step()
        for scheduler in schedulers:
            scheduler.step()
    assert {epoch: found[epoch] for epoch in rates} == pytest.approx(rates)


@pytest.mark.slow
@pytest.mark.parametrize("name", PAPER_CONFIGS)
def test_every_model_of_the_paper_takes_a_step_and_predicts(name, toy, tmp_path, command):
    config = read(name)
    options = ["train_cfg.max_iters=1", "train_dataloader.batch_size=2", "preparation.long_side=64"]
    for index, step in enumerate(config.train_pipeline):
        options += [f"train_pipeline.{index}.{key}=(64,64)" for key in ("scale", "crop_size") if key in step]
    for key, part in (
        ("", config.model.backbone),
        (".backbone_cfg", config.model.backbone.get("backbone_cfg")),
    ):
        if part and part.type == "TimmBackbone":
            options.append(f"model.backbone{key}.pretrained=False")
    role = f"lateral={'stem' if is_semantic(config) else 'truss'}"
    arguments = ("--data", toy.data, "--work-dir", tmp_path, "--role", role, "--cfg-options", *options)
    assert command("train", config.filename, *arguments) == 0

    last = read_checkpoint(tmp_path / "last.pth")
    gradients = [value for key, value in last.optimiser.items() if key.endswith(".exp_avg")]
    assert all(x.isfinite().all() for x in gradients) and gradients[0].any()
    assert mmagri.load(tmp_path / "best.pth")(toy.plant(0)[0]).size == (320, 240)
    for checkpoint in tmp_path.glob("*.pth"):
        checkpoint.unlink()  # up to a gigabyte
