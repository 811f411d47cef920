"""The four-way ablation of colour, depth and infrared, and the two baselines, by brightness.

mmagri synth fruit --out DATA --train 200 --val 30 --test 120
python benchmarks/fruit_channels.py DATA --out DIR [--steps N] [--seed S] [--rows NAME ...] [--paper]

Every network takes the same number of steps on `train`, has its threshold chosen on `val`, and is scored on
`test`. A row whose figures are in DIR already is not trained again.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from mmagri.apis.load import ModelChoice
from mmagri.apis.test import METRICS_FILE, evaluate
from mmagri.apis.train import TrainingRequest, train_model
from mmagri.scoring.tables import names_between

INPUTS = {"rgb": "rgb", "rgbd": "rgb,depth", "rgbi": "rgb,ir", "rgbdi": "rgb,depth,ir"}
# Half-size photos and small views, as YOLOv3's `cpu` config has them.
SMALL_FIELDNET = {
    # The plain recipe for every input, since objects are pasted into colour views alone.
    "train_pipeline.2.count": 0,
    "optim_wrapper.optimizer.type": "AdamW",
    "optim_wrapper.optimizer.lr": 2e-3,
    "optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult": 0.5,
    "default_hooks.freeze_norm.after": 1,
    "preparation.long_side": 320,
    "train_pipeline.1.size_wh": (160, 160),
    "train_pipeline.1.scale": (0.8, 1.25),
}
PAPER = "mmagri::fruit/mask-rcnn_r50_fpn_40e_ripe-tomato-rgbdi_cpu.py"


def rows(steps: int, paper: bool) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each row's config and options. One validation, at the end, leaves no choice among checkpoints."""
    schedule = {"train_cfg.max_iters": steps, "train_cfg.validations": 1}
    model, config, options = ("mask-rcnn", PAPER, {}) if paper else ("fieldnet", "fruit", SMALL_FIELDNET)
    return {
        **{f"{model}-{name}": (config, schedule | options | {"channels": x}) for name, x in INPUTS.items()},
        "yolov3": ("mmagri::fruit/yolov3_mnv4-s_ripe-tomato_cpu.py", schedule),
        "otsu": ("mmagri::fruit/otsu_fitted_ripe-tomato.py", {}),
    }


def measure(config: str, options: dict[str, Any], data: Path, folder: Path) -> dict[str, float]:
    if not (folder / "test" / METRICS_FILE).exists():
        train_model(
            TrainingRequest(
                config, data, work_dir=folder, resume=(folder / "last.pth").exists(), options=options
            )
        )
        evaluate(ModelChoice(folder / "best.pth"), data, "test", folder / "test")
    return json.loads((folder / "test" / METRICS_FILE).read_text())["metrics"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", nargs="+", help="only these, such as fieldnet-rgb otsu")
    parser.add_argument("--paper", action="store_true", help="ablate the paper's `cpu` config, not FieldNet")
    asked = parser.parse_args()
    known = rows(asked.steps, asked.paper)
    if unknown := set(asked.rows or ()) - known.keys():
        parser.error(f"no row is named {min(unknown)}. The rows are: {', '.join(known)}")
    results = {}
    for name in asked.rows or known:
        config, options = known[name]
        folder = asked.out / f"{name}_{asked.steps}_seed{asked.seed}"
        results[name] = measure(config, options | {"randomness.seed": asked.seed}, asked.data, folder)

    lights = names_between(next(iter(results.values())), "fruit/condition/", "/accuracy")
    columns = {"all": "fruit/", **{light: f"fruit/condition/{light}/" for light in lights}}
    print(f"\nAccuracy, % / IoU\n\n| model | {' | '.join(columns)} | mask AP | box AP |")
    print("|---" * (len(columns) + 3) + "|")
    for name, metrics in results.items():
        cells = [f"{100 * metrics[x + 'accuracy']:.1f} / {metrics[x + 'iou']:.3f}" for x in columns.values()]
        cells += [f"{100 * metrics[key]:.1f}" if key in metrics else "" for key in ("mask/ap", "box/ap")]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
