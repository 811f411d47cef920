"""A stock config's keys are obeyed, refused or named."""

import json
import pickle

import cv2
import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer

import mmagri
from mmagri.cli.main import run_alone
from mmagri.cli.models import test_config as run_test_script
from mmagri.data import load_data
from mmagri.datasets.labelled import class_map
from mmagri.engine.checkpoint import read_checkpoint
from mmagri.engine.config import preparation_of, read_config
from mmagri.engine.resolve import resolve_model
from mmagri.engine.stock import convert_train_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DETECTOR = """
_base_ = ["mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"]
model = dict(
    backbone=dict(init_cfg=None, base_channels=4, stem_channels=4),
    neck=dict(in_channels=[4, 8, 16, 32], out_channels=8),
    bbox_head=dict(in_channels=8, feat_channels=8, stacked_convs=1),
)
_base_.train_pipeline[2].scale = _base_.test_pipeline[1].scale = (96, 64)
train_dataloader = dict(batch_size=4, num_workers=0, dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
train_cfg = dict(max_epochs=4, val_interval=2)
"""
SEGMENTOR = """
_base_ = ["mmseg::pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes.py"]
model = dict(
    data_preprocessor=dict(size=(128, 128)),
    backbone=dict(init_cfg=None, channels=4, ppm_channels=4),
    decode_head=dict(in_channels=16, channels=4),
)
_base_.train_pipeline[2].scale = _base_.test_pipeline[1].scale = (96, 64)
_base_.train_pipeline[3].crop_size = (128, 128)
train_dataloader = dict(batch_size=2, num_workers=0, dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
train_cfg = dict(max_iters=2)
"""


@pytest.fixture(scope="module")
def own(toy, tmp_path_factory):
    """The toy set's labels as COCO files and as class maps, with ids and a class order of their own."""
    folder, data = tmp_path_factory.mktemp("own"), load_data(toy.data)
    category_ids = {"main_stem": 3, "lateral": 7}
    for split, samples in data.splits.items():
        (folder / split).mkdir()
        images, annotations = [], []
        for image_id, sample in enumerate(samples, 50):
            cv2.imwrite(str(folder / split / sample.path.name), class_map(sample, data.classes))
            width, height = sample.size_wh
            images.append(dict(id=image_id, file_name=sample.path.name, width=width, height=height))
            for label in sample.labels:
                x1, y1, x2, y2 = label.box_xyxy
                shape = dict(bbox=[x1, y1, x2 - x1, y2 - y1], area=label.mask().area, segmentation=label.rle)
                ids = dict(id=len(annotations) + 1, image_id=image_id, category_id=category_ids[label.name])
                annotations.append(shape | ids | dict(iscrowd=0))
        categories = [dict(id=number, name=name) for name, number in category_ids.items()]
        content = dict(images=images, annotations=annotations, categories=categories)
        (folder / f"{split}.json").write_text(json.dumps(content))
    return folder


def coco(toy, own, split, **settings):
    paths = dict(ann_file=str(own / f"{split}.json"), data_prefix=dict(img=f"{split}/"))
    return dict(type="CocoDataset", data_root=str(toy.data), **paths, **settings)


def write_config(path, base, **settings):
    """`base` is a config's text, and `settings` are written over it by inheritance."""
    path.with_name("base.py").write_text(base)
    lines = [f"{key} = {value!r}" for key, value in settings.items()]
    path.write_text("\n".join(["_base_ = ['base.py']", *lines]))
    return path


def report(folder):
    return json.loads((folder / "metrics.json").read_text())


def validated_steps(folder):
    return [row["step"] for row in report(folder)["history"] if "loss" not in row]


def test_a_stock_detector_trains_on_its_own_datasets_with_its_own_hooks(command, toy, own, tmp_path, capsys):
    pipeline = read_config(write_config(tmp_path / "plain.py", DETECTOR)).train_pipeline
    parts = [coco(toy, own, "train", indices=some, pipeline=pipeline) for some in ([0, 1, 2], [3, 4, 5, 6])]
    config = write_config(
        tmp_path / "own.py",
        DETECTOR,
        train_dataloader=dict(
            dataset=dict(_delete_=True, type="ConcatDataset", datasets=parts), batch_sampler=None
        ),
        val_dataloader=dict(dataset=coco(toy, own, "val")),
        val_evaluator=dict(ann_file=str(own / "val.json")),
        default_hooks=dict(checkpoint=dict(max_keep_ckpts=2, save_best="coco/bbox_mAP")),
    )
    run = tmp_path / "run"
    assert command("train", config, "--work-dir", run) == 0
    said = capsys.readouterr()
    assert "7 photos, 4 more" in said.err and "Average Precision" not in said.out
    assert validated_steps(run) == [4, 8] and "coco/bbox_mAP" in report(run)["metrics"]
    assert sorted(path.name for path in run.glob("epoch_*")) == ["epoch_3.pth", "epoch_4.pth"]
    assert read_checkpoint(run / "epoch_3.pth").training["step"] == 6
    card = mmagri.load(next(run.glob("best_coco_bbox_mAP_epoch_*.pth")), score_threshold=0.01).card
    assert "no score below 0.05" in capsys.readouterr().err
    assert card.classes == ("main_stem", "lateral") and str(own) not in json.dumps(card.to_json())

    # The same weights in a file of MMEngine's start a run on a folder, which replaces the datasets.
    weights = read_checkpoint(run / "best.pth").weights
    torch.save({"state_dict": weights, "message_hub": {"loss": HistoryBuffer()}}, tmp_path / "theirs.pth")
    options = (
        f"load_from={tmp_path / 'theirs.pth'}",
        "optim_wrapper.optimizer.lr=0",
        "train_cfg.max_iters=1",
    )
    assert (
        command(
            "train", config, "--data", toy.data, "--work-dir", tmp_path / "next", "--cfg-options", *options
        )
        == 0
    )
    said = capsys.readouterr().err
    assert "list of datasets is not used" in said and "val_evaluator.ann_file is not used" in said
    assert "coco/bbox_mAP" in report(tmp_path / "next")["metrics"]
    name = "bbox_head.retina_reg.weight"
    assert torch.equal(read_checkpoint(tmp_path / "next" / "best.pth").weights[name], weights[name])


def test_a_stock_segmentor_trains_on_its_own_dataset_and_opens_in_mmseg(command, toy, own, tmp_path, capsys):
    from mmseg.apis import inference_model, init_model

    def dataset(split):
        prefixes = dict(img_path=str(toy.data / split), seg_map_path=str(own / split))
        metainfo = dict(classes=("soil", "lateral", "main_stem"))
        return dict(
            type="BaseSegDataset", data_root=None, img_suffix=".png", data_prefix=prefixes, metainfo=metainfo
        )

    loaders = {f"{split}_dataloader": dict(dataset=dataset(split)) for split in ("train", "val")}
    run = tmp_path / "run"
    assert command("train", write_config(tmp_path / "own.py", SEGMENTOR, **loaders), "--work-dir", run) == 0
    said, metrics = capsys.readouterr().err, report(run)["metrics"]
    assert "class_weight is not used, since it has 19 values" in said and "soil, is the background" in said
    assert metrics["class/lateral/instance/labels"] == 8 and 0 <= metrics["mIoU"] <= 100

    model, image = init_model(run / "config.py", str(run / "best.pth"), "cpu"), toy.plant(1)[0]
    assert model.dataset_meta["classes"] == ("soil", "lateral", "main_stem")
    assert inference_model(model, image).pred_sem_seg.shape == image.shape[:2]
    assert mmagri.load(run / "best.pth", config=run / "config.py").card.classes == ("lateral", "main_stem")


@pytest.mark.parametrize("with_file", [True, False])
def test_coco_metric_agrees_with_our_ap_in_the_test_script(toy, trained, own, tmp_path, with_file):
    config = write_config(
        tmp_path / "own.py",
        toy.config.read_text(),
        test_dataloader=dict(dataset=coco(toy, own, "val", metainfo=dict(classes=("lateral", "main_stem")))),
        test_evaluator=dict(
            type="CocoMetric", metric=["bbox", "segm"], ann_file=str(own / "val.json") if with_file else None
        ),
    )
    outputs = ("--work-dir", tmp_path, "--out", tmp_path / "r.pkl", "--show-dir", tmp_path / "shown")
    with pytest.raises(SystemExit) as stopped:
        run_alone(
            run_test_script, list(map(str, (config, trained / "best.pth", *outputs, "--local-rank", 0)))
        )
    assert stopped.value.code == 0
    metrics = report(tmp_path)["metrics"]
    assert (
        metrics["coco/segm_mAP"] == pytest.approx(metrics["mask/ap"], abs=1e-3) and metrics["mask/ap"] > 0.1
    )
    assert metrics["coco/bbox_mAP"] == pytest.approx(metrics["box/ap"], abs=1e-3)
    dumped = pickle.loads((tmp_path / "r.pkl").read_bytes())
    assert [one["img_id"] for one in dumped] == [50, 51, 52, 53] and "masks" in dumped[0]["pred_instances"]
    assert len(list((tmp_path / "shown").iterdir())) == 4


def test_a_plateau_lowers_the_rate_and_early_stopping_ends_the_run(command, toy, tmp_path, capsys):
    never_better = dict(monitor="instance/labels", rule="greater")
    config = write_config(
        tmp_path / "watching.py",
        toy.config.read_text(),
        train_cfg=dict(val_interval=1, val_begin=2),
        train_dataloader=dict(batch_size=2),
        param_scheduler=[dict(type="ReduceOnPlateauLR", factor=0.5, patience=0, **never_better)],
        custom_hooks=[dict(type="EarlyStoppingHook", patience=2, **never_better), dict(type="CutPointHook")],
    )
    assert command("train", config, "--data", toy.data, "--work-dir", tmp_path / "run", "--minutes", 99) == 0
    assert "Give more --minutes" not in capsys.readouterr().err
    assert validated_steps(tmp_path / "run") == [2, 3, 4]
    rates = [row["lr"] for row in report(tmp_path / "run")["history"] if "lr" in row]
    assert rates == pytest.approx([1e-2, 1e-2, 1e-2, 5e-3])
    assert read_checkpoint(tmp_path / "run" / "last.pth").training["progress"] == 1


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (dict(train_cfg=dict(type="MyLoop")), "MyLoop in train_cfg"),
        (dict(train_cfg=dict(val_intervall=2)), "val_intervall"),
        (dict(val_cfg=dict(type="TeacherStudentValLoop")), "TeacherStudentValLoop in val_cfg"),
        (dict(val_evaluator=dict(type="mmseg.IoUMetric")), "val_evaluator cannot evaluate"),
        (dict(custom_hooks=[dict(type="EarlyStoppingHook", monitor="mAP")]), "watches 'mAP'"),
        (dict(load_from="https://localhost/model.pth"), "load_from"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_by_name(command, toy, tmp_path, capsys, settings, named):
    config = write_config(tmp_path / "own.py", toy.config.read_text(), **settings)
    options = ("--cfg-options", "train_cfg.max_iters=1")
    assert command("train", config, "--data", toy.data, "--work-dir", tmp_path / "run", *options) == 2
    assert named in capsys.readouterr().err


def test_a_dataset_s_missing_file_is_never_replaced_by_the_top_level_data_root(
    command, toy, tmp_path, capsys
):
    config = write_config(tmp_path / "own.py", DETECTOR, data_root=str(toy.data))
    assert command("train", config, "--work-dir", tmp_path / "run") == 2
    assert "instances_train2017.json" in capsys.readouterr().err


def test_a_stated_mean_is_kept_and_timm_gives_the_rest():
    config = read_config("pruning", {"model.data_preprocessor.mean": [1, 2, 3]})
    resolve_model(config, 2, [(640, 480)])
    assert preparation_of(config).mean == (1, 2, 3)
    np.testing.assert_allclose(preparation_of(config).std, [58.395, 57.12, 57.375])


PAPER = "mmagri::pruning/mask-rcnn_r50_fpn_200e_tomato-branch.py"


def test_a_backbone_that_replaces_timm_s_never_trains_on_raw_pixels():
    config = read_config(PAPER, {"model.backbone": dict(_delete_=True, type="ResNet", depth=18)})
    resolve_model(config, 2, [(640, 480)])
    preparation = preparation_of(config)
    np.testing.assert_allclose(preparation.mean, [123.675, 116.28, 103.53])
    np.testing.assert_allclose(preparation.std, [58.395, 57.12, 57.375])
    assert preparation.rgb


@pytest.mark.parametrize(
    ("name", "backbone", "in_channels"),
    [
        (PAPER, "resnet18", [64, 128, 256, 512]),
        ("mmagri::picking/yolov4_mnv3_1000e_truss.py", "resnet18", [512, 256, 128]),
        ("mmagri::picking/centernet_r18_1000e_truss.py", "resnet50", 2048),
    ],
)
def test_a_neck_follows_its_timm_backbone(name, backbone, in_channels):
    config = read_config(name, {"model.backbone.name": backbone})
    resolve_model(config, 2, [(640, 480)])
    assert config.model.neck.in_channels == in_channels


@pytest.mark.parametrize(("processes", "workers"), [(1, 8), (4, 6), (32, 1)])
def test_the_processes_of_a_machine_share_its_cores_among_their_workers(monkeypatch, processes, workers):
    config = read_config(PAPER)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)  # as under torchrun
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(24), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    convert_train_data(config, from_folder=True)
    assert config.train_dataloader.num_workers == workers
