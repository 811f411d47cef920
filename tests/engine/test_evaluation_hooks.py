"""The two hooks, on predictions whose merges and cuts are known by hand."""

import mmagri.registry

# isort: split
import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmdet.models import BaseDetector
from mmengine.config import Config
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from mmagri.cli.export import deploy
from mmagri.cli.main import run_alone
from mmagri.cli.models import test_config as run_test_script
from mmagri.errors import InputError
from mmagri.masks import Mask
from mmagri.scoring.tables import with_nulls

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LATERAL, STEM = 0, 1  # the order of the COCO file, which `metainfo` contradicts
LABELS = [
    (STEM, (150, 0, 170, 256)),
    (LATERAL, (170, 60, 260, 72)),
    (LATERAL, (60, 160, 150, 172)),
    (LATERAL, (170, 200, 260, 212)),  # missed
]
PIECES = [
    *[(STEM, (150, 0, 170, 150)), (STEM, (150, 120, 170, 256))],  # they overlap, so the paper merges them
    *[(LATERAL, (170, 60, 230, 72)), (LATERAL, (210, 60, 260, 72))],  # so do these
    *[(LATERAL, (110, 160, 150, 172)), (LATERAL, (60, 160, 100, 172))],  # a gap keeps these apart
    (LATERAL, (60, 20, 150, 32)),  # nothing is there
]
# Two of the three photos show that scene. Each has three split branches, three laterals and three cuts.
BY_HAND = {
    "merge/photos": 3,
    "merge/split_branches": 6,
    "merge/merged": 4,
    "merge/main_stem/success": 1,
    "merge/lateral/success": 1 / 2,
    "cut/points": 6,
    "cut/success": 2 / 3,
    "cut/precision": 2 / 3,
    "cut/harmful": 0,
}
HOOKS = [dict(type="MaskMergeHook", method="paper"), dict(type="CutPointHook", method="paper")]


@mmagri.registry.MODELS.register_module(force=True)
class BitDetector(BaseDetector):
    """Each bit of the blue channel is one predicted mask, of the class that `labels` lists for it."""

    def __init__(self, labels, data_preprocessor):
        super().__init__(data_preprocessor)
        self.labels, self.mask_head = labels, torch.nn.Linear(1, 1)

    def predict(self, batch_inputs, batch_data_samples, rescale=True):
        for image, sample in zip(batch_inputs, batch_data_samples, strict=True):
            masks = torch.stack([image[0].long() >> bit & 1 for bit in range(len(self.labels))]).bool()
            boxes = torch.tensor([Mask.crop(mask.numpy()).box_xyxy for mask in masks]).float()
            found = InstanceData(masks=masks, bboxes=boxes, labels=torch.tensor(self.labels))
            found.scores = 0.9 - 0.01 * torch.arange(len(masks))
            sample.pred_instances = found[masks.flatten(1).any(dim=1)]
        return batch_data_samples

    loss = _forward = extract_feat = None


def write_scenes(folder, classes, labels, pieces):
    """Write three photos, of which the last has only the first label and its first piece, and a config."""
    images, annotations = [], []
    for number, shown in enumerate([None, None, 1]):
        bgr = np.random.default_rng(number).integers(0, 255, (256, 320, 3), np.uint8)
        bgr[..., 0] = 0
        for bit, (_, (x1, y1, x2, y2)) in enumerate(pieces[:shown]):
            bgr[y1:y2, x1:x2, 0] += 1 << bit
        cv2.imwrite(str(folder / f"{number}.png"), bgr)
        images.append(dict(id=number, file_name=f"{number}.png", width=320, height=256))
        for label, (x1, y1, x2, y2) in labels[:shown]:
            outline = dict(segmentation=[[x1, y1, x2, y1, x2, y2, x1, y2]], bbox=[x1, y1, x2 - x1, y2 - y1])
            ids = dict(id=len(annotations) + 1, image_id=number, category_id=label + 1)
            annotations.append(outline | ids | dict(area=(x2 - x1) * (y2 - y1), iscrowd=0))
    categories = [dict(id=number, name=name) for number, name in enumerate(classes, 1)]
    (folder / "coco.json").write_text(
        json.dumps(dict(images=images, annotations=annotations, categories=categories))
    )
    dataset = dict(data_root=str(folder), ann_file="coco.json", data_prefix=dict(img=""))
    (folder / "stock.py").write_text(f"""
_base_ = ["mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"]
custom_imports = dict(imports=["mmagri.registry"])
_base_.test_pipeline[1].scale = (320, 256)
dataset = dict(**{dataset!r}, metainfo=dict(classes={classes[::-1]!r}), pipeline=_base_.test_pipeline)
val_dataloader = dict(batch_size=2, num_workers=0, persistent_workers=False, dataset=dataset)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(ann_file={str(folder / "coco.json")!r})
""")
    model = dict(labels=[label for label, _ in pieces], data_preprocessor=dict(type="DetDataPreprocessor"))
    (folder / "bits.py").write_text(
        f"_base_ = 'stock.py'\nmodel = dict(_delete_=True, type='BitDetector', **{model})"
    )
    torch.save({"state_dict": BitDetector([], None).state_dict()}, folder / "plain.pth")
    return folder


@pytest.fixture
def scenes(tmp_path):
    return write_scenes(tmp_path, ("lateral", "main_stem"), LABELS, PIECES)


def write_config(folder, base="bits.py", **settings):
    lines = [f"_base_ = {base!r}", *(f"{key} = {value!r}" for key, value in settings.items())]
    (folder / "config.py").write_text("\n".join(lines))
    return folder / "config.py"


def stock_runner(path, **options):
    config = Config.fromfile(path)
    config.merge_from_dict({"work_dir": str(path.parent / "run"), "log_level": "ERROR", **options})
    object.__setattr__(config, "_format_python_code", False)  # YAPF takes seconds
    return Runner.from_cfg(config)


def run_script(script, *arguments):
    with pytest.raises(SystemExit) as stopped:
        run_alone(script, list(map(str, arguments)))
    return stopped.value.code


def metrics_in(folder):
    return json.loads((folder / "metrics.json").read_text())["metrics"]


def only(metrics, prefixes=("merge/", "cut/")):
    return {key: value for key, value in metrics.items() if key.startswith(prefixes)}


def test_mmengine_s_runner_gets_the_metrics_of_mmagri_test(scenes, command):
    runner = stock_runner(write_config(scenes, custom_hooks=HOOKS))
    tested = runner.test()
    assert {key: tested[key] for key in BY_HAND} == pytest.approx(BY_HAND)
    assert tested["coco/segm_mAP"] > 0
    assert only(runner.val()) == only(runner.val()) == only(tested)
    assert runner.message_hub.get_scalar("val/cut/points").current() == 6

    config = write_config(scenes, job=dict(name="pruning", method="paper"))
    assert command("test", scenes / "plain.pth", "--config", config, "--out", scenes / "out") == 0
    assert only(metrics_in(scenes / "out")) == pytest.approx(with_nulls(only(tested)))


def test_each_hook_has_its_own_metrics_and_arguments(scenes):
    hooks = [
        dict(type="CutPointHook", prefix="sure", score_threshold=0.845),  # without the false lateral
        dict(type="CutPointHook", prefix="far", clearance_px=35),  # beyond the 32 px that count as right
        dict(type="MaskMergeHook", method="skeleton"),
    ]
    config = write_config(scenes, job=dict(name="pruning", method="paper"), custom_hooks=hooks)
    metrics = stock_runner(config).test()
    assert (metrics["sure/points"], metrics["sure/precision"]) == (4, 1)
    assert (metrics["far/points"], metrics["far/precision"]) == (6, 0)
    assert metrics["merge/merged"] == 6 and not only(metrics, "cut/")


def test_picking_is_evaluated_in_the_same_way(tmp_path, command):
    parts = [(0, (120, 120, 200, 220)), (1, (156, 40, 164, 120))]
    folder = write_scenes(tmp_path, ("ripe_truss", "stiel"), parts, parts)
    hook = dict(type="CutPointHook", job="picking", roles=dict(stiel="peduncle"))
    metrics = stock_runner(write_config(folder, custom_hooks=[hook])).test()
    assert (metrics["cut/points"], metrics["cut/success"], metrics["cut/precision"]) == (2, 1, 1)

    config = write_config(folder, job=dict(name="picking"), custom_hooks=[hook])
    options = ("--role", "stiel=peduncle", "--work-dir", folder / "out")
    assert run_script(run_test_script, config, folder / "plain.pth", *options) == 0
    assert only(metrics_in(folder / "out")) == pytest.approx(with_nulls(only(metrics)))


RESIZED_LABELS = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations", with_mask=True),
    dict(type="Resize", scale=(160, 128)),
    dict(type="PackDetInputs"),
]


@pytest.mark.parametrize(
    ("hook", "pipeline", "cause"),
    [
        (dict(), RESIZED_LABELS, "after Resize"),
        (dict(), [RESIZED_LABELS[0], RESIZED_LABELS[3]], "no labelled masks"),
        (dict(roles=dict(lateral="keep_out")), None, "cannot tell main stems and laterals"),
        (dict(method="plant"), None, "marks cut points"),
        (dict(clearance_mm=5), None, "no effect"),
        (dict(clearence_px=5), None, "did you mean clearance_px"),
    ],
)
def test_a_hook_that_cannot_work_says_why(scenes, hook, pipeline, cause):
    config = write_config(scenes, custom_hooks=[dict(type="CutPointHook", **hook)])
    options = {"test_dataloader.dataset.pipeline": pipeline} if pipeline else {}
    with pytest.raises(InputError, match=cause):
        stock_runner(config, test_evaluator=[], **options).test()


def test_the_test_script_scores_a_plain_checkpoint_with_the_hooks(scenes, capsys):
    arguments = (scenes / "plain.pth", "--work-dir", scenes / "out")
    assert run_script(run_test_script, write_config(scenes, custom_hooks=HOOKS), *arguments) == 0
    metrics, said = metrics_in(scenes / "out"), capsys.readouterr()
    assert {key: metrics[key] for key in BY_HAND} == pytest.approx(BY_HAND)
    assert "in order: lateral, main_stem" in said.err and "cut/success" in said.out

    # The job's own metrics must stay those of the rule that the robot runs.
    config = write_config(scenes, job=dict(name="pruning"), custom_hooks=HOOKS)
    assert run_script(run_test_script, config, *arguments) == 2
    assert "Give this hook a `prefix`" in capsys.readouterr().err


@pytest.mark.slow
def test_a_mask_rcnn_that_mmengine_trained_is_scored_and_deployed(scenes):
    from tests.deploy.conftest import MASK_HEAD, TWO_STAGE, spread_weights

    hooks = [dict(type="MaskMergeHook"), dict(type="CutPointHook")]
    config = Config.fromfile(write_config(scenes, "stock.py", job=dict(name="pruning"), custom_hooks=hooks))
    config.merge_from_dict({f"model.{key}": value for key, value in (TWO_STAGE | MASK_HEAD).items()})
    config.model.test_cfg.rcnn.max_per_img = 8
    config.train_dataloader.update(num_workers=0, persistent_workers=False, dataset=config.dataset)
    config.train_cfg.max_epochs, config.optim_wrapper.optimizer.lr = 1, 0
    config.default_hooks.checkpoint.update(save_best="cut/f1", rule="greater")
    config.dump(scenes / "narrow.py")
    runner = stock_runner(scenes / "narrow.py", load_from=str(scenes / "first.pth"), randomness=dict(seed=0))
    torch.save(spread_weights(runner.model).state_dict(), scenes / "first.pth")
    runner.train()
    files = (scenes / "narrow.py", scenes / "run" / "best_cut_f1_epoch_1.pth")
    script = Path(__file__).parents[2] / "tools" / "test.py"
    subprocess.run([sys.executable, script, *files, "--work-dir", scenes / "out"], check=True)
    assert metrics_in(scenes / "out")["cut/photos"] == 3

    pytest.importorskip("mmdeploy")
    deploy_config = script.parents[1] / "configs" / "deploy" / "onnxruntime_dynamic.py"
    assert run_script(deploy, deploy_config, *files, "--work-dir", scenes / "bundle") == 0
    model = mmagri.load(scenes / "bundle", score_threshold=0.3)
    assert (model.card.job, model.card.classes) == ("pruning", ("lateral", "main_stem"))
    assert model.card.preparation.long_side == 320 and model(scenes / "0.png").instances


TWO_PROCESSES = """
import json, pathlib, runpy, sys, torch
folder, rank, tests = pathlib.Path(sys.argv[1]), int(sys.argv[2]), runpy.run_path(sys.argv[3])
only, stock_runner = tests["only"], tests["stock_runner"]
torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
metrics = stock_runner(folder / "config.py", test_evaluator=[]).test()
(folder / f"rank{rank}.json").write_text(json.dumps(only(metrics)))
"""


@pytest.mark.slow
def test_two_processes_count_each_photo_once(scenes):
    write_config(scenes, custom_hooks=HOOKS)
    program, env = [sys.executable, "-c", TWO_PROCESSES], os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    ranks = [subprocess.Popen([*program, scenes, rank, __file__], env=env) for rank in "01"]
    try:
        assert [process.wait(timeout=240) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()
    for rank in "01":
        metrics = json.loads((scenes / f"rank{rank}.json").read_text())
        assert {key: metrics[key] for key in BY_HAND} == pytest.approx(BY_HAND)
