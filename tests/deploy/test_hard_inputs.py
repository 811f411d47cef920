"""Models and frames that trip other tools."""

import json
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.apis.train import TrainingRequest, train_model
from mmagri.engine.checkpoint import read_checkpoint, write_checkpoint

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("mmdeploy"), reason="needs the export extra"),
]


@pytest.mark.parametrize("step", [1, -1], ids=["detector first", "segmentor first"])
def test_a_detector_and_a_segmentor_work_in_turn(learnt, garden, step):
    configs = {"approach": "dc-yolov4_cspd53-dw_1000e_truss_cpu.py", "cut": "icnet_mnv2_500e_stem_cpu.py"}
    models = {kind: mmagri.load(learnt(f"picking/{configs[kind]}")) for kind in list(configs)[::step]}
    for kind, model in [*models.items()] * 2:
        assert {target.kind for target in model(cv2.imread(str(garden / "val/100.png"))).targets} == {kind}


def thin_branch(random, start, end, side):
    """A picture of a green line 3 px wide, and the line's corners."""
    along = np.subtract(end, start) / np.linalg.norm(np.subtract(end, start))
    across = 1.5 * along[::-1] * (1, -1)
    corners = np.array([start + across, end + across, end - across, start - across])
    rows, columns = np.indices((side, side))
    x, y = columns + 0.5 - start[0], rows + 0.5 - start[1]
    reach = x * along[0] + y * along[1]
    on_line = (abs(x * along[1] - y * along[0]) < 1.5) & (reach > 0) & (reach < np.dot(end - start, along))
    image = random.integers(180, 220, (side, side, 3), np.uint8)
    image[on_line] = 30, 160, 30
    return image, corners, on_line


def test_a_3_px_diagonal_across_400_px_is_one_connected_mask(command, tmp_path):
    random = np.random.default_rng(0)
    for number in range(10):
        (folder := tmp_path / "data" / ("train" if number < 8 else "val")).mkdir(parents=True, exist_ok=True)
        start, end = random.uniform(10, 120, 2), random.uniform(330, 438, 2)
        image, corners, _ = thin_branch(random, start, end, 448)
        cv2.imwrite(str(folder / f"{number}.png"), image)
        labels = {"shapes": [{"label": "branch", "points": corners.tolist()}], "imagePath": f"{number}.png"}
        (folder / f"{number}.json").write_text(json.dumps(labels))
    options = {
        "model.backbone.pretrained": False,
        "train_pipeline.1.size_wh": (160, 160),
        "train_cfg": dict(max_iters=150, validations=1),
    }
    run = train_model(TrainingRequest("pruning", tmp_path / "data", tmp_path / "run", options=options))
    assert command("export", run.model, "--out", tmp_path / "bundle") == 0
    for start, end in (((24, 24), (424, 424)), ((424, 24), (24, 424))):
        image, _, on_line = thin_branch(random, np.array(start), np.array(end), 448)
        (found,) = mmagri.load(tmp_path / "bundle")(image).instances
        pixels = found.mask.to_full((448, 448))
        assert cv2.connectedComponents(np.uint8(pixels))[0] == 2  # the background, and one piece
        assert (
            min(found.mask.pixels.shape) > 390 and (pixels & on_line).sum() > 0.6 * (pixels | on_line).sum()
        )


def test_100_objects_in_a_4000x3000_photo_take_under_2_gb(toy, trained, command, tmp_path):
    """The photo is 6x6 toy plants of three objects, each of which the model sees at the size it learnt."""
    stored = read_checkpoint(trained / "best.pth")
    card = replace(stored.card, preparation=replace(stored.card.preparation, long_side=1120, short_side=840))
    write_checkpoint(tmp_path / "best.pth", replace(stored, card=card))
    assert command("export", tmp_path / "best.pth", "--out", tmp_path / "bundle") == 0
    plant = cv2.copyMakeBorder(toy.plant(1)[0], 20, 20, 27, 27, cv2.BORDER_CONSTANT, value=(200, 200, 200))
    cv2.imwrite(str(tmp_path / "photo.jpg"), cv2.resize(np.tile(plant, (6, 6, 1)), (4000, 3000)))
    # The kernel's peak for this program alone. `ru_maxrss` would start from that of the test's process.
    program = (
        "import atexit; from mmagri.cli.main import main;"
        "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]));"
        "main()"
    )
    for model in ("best.pth", "bundle"):
        arguments = ["predict", model, "photo.jpg", "--out", f"{model}.out"]
        done = subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True)
        result = json.loads((tmp_path / f"{model}.out/results.jsonl").read_text())
        assert len(result["instances"]) >= 100
        assert int(done.stdout.split()[-1]) * 1024 < 2e9
