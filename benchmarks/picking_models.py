"""Parameters, FLOPs and CPU time of the picking paper's two models and their baselines, with random weights.

OMP_NUM_THREADS=1 python benchmarks/picking_models.py [--runs N]
"""

import argparse
import time
from statistics import median

import torch
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope
from torch.utils.flop_counter import FlopCounterMode

import mmagri.models  # noqa: F401
from mmagri.engine.config import read_config
from mmagri.engine.resolve import fit_model_to_classes

# The paper's classes: tomato and truss for the detectors, and stem for the segmentors.
ROWS = {
    "YOLOv4": ("yolov4_cspd53_1000e_truss", 2),
    "DC-YOLO v4": ("dc-yolov4_cspd53-dw_1000e_truss", 2),
    "DC-YOLO v4, `cpu`": ("dc-yolov4_cspd53-dw_1000e_truss_cpu", 2),
    "ICNet on ResNet-50": ("icnet_r50_500e_stem", 1),
    "ICNet on MobileNetV2": ("icnet_mnv2_500e_stem", 1),
    "ICNet on MobileNetV2, `cpu`": ("icnet_mnv2_500e_stem_cpu", 1),
}


def measure(name: str, class_count: int, runs: int) -> str:
    """The network alone, from a prepared image to its head's maps."""
    config = read_config(f"mmagri::picking/{name}.py")
    fit_model_to_classes(config, class_count)
    with DefaultScope.overwrite_default_scope(config.default_scope):
        model = revert_sync_batchnorm(MODELS.build(config.model)).eval().requires_grad_(False)
    side = config.preparation.long_side
    image = torch.randn(1, 3, side, side)
    with FlopCounterMode(display=False) as counter:
        model(image, mode="tensor")
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        model(image, mode="tensor")
        seconds.append(time.perf_counter() - began)
    parameters = sum(weight.numel() for weight in model.parameters())
    return (
        f"{side}x{side} | {parameters / 1e6:.2f} | {counter.get_total_flops() / 1e9:.2f} | "
        f"{1000 * median(seconds):.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11, help="timed passes, whose median is given")
    runs = parser.parse_args().runs
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} thread(s)\n")
    print("| model | input | parameters, M | GFLOPs | CPU time, ms |\n|---|---|---|---|---|")
    for title, (name, class_count) in ROWS.items():
        print(f"| {title} | {measure(name, class_count, runs)} |", flush=True)


if __name__ == "__main__":
    main()
