"""YOLO26n-seg for ../compare.py and ../speed.py, through Ultralytics' own training, export and prediction."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.runtime.backends import Backend, import_openvino

CORES = Backend().thread_count
FRAME_HW = (480, 640)

# Ultralytics takes one core unless told otherwise. It, OpenVINO and NNCF would all send analytics.
os.environ.update(OMP_NUM_THREADS=str(CORES), YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
openvino = import_openvino()

import torch  # noqa: E402
from ultralytics import YOLO  # noqa: E402
from ultralytics.data.converter import merge_multi_segment  # noqa: E402
from ultralytics.nn.tasks import SegmentationModel  # noqa: E402

WEIGHTS = Path("run/weights/last.pt")
EXPORTS = {
    "last.onnx": dict(format="onnx"),
    "last_openvino_model": dict(format="openvino"),
    "last_int8_openvino_model": dict(format="openvino", quantize=8),
}


def one_outline(mask: np.ndarray) -> np.ndarray:
    """The points (n, 2) round a mask. Its pieces are joined by thin lines, as in Ultralytics' own COCO."""
    outlines = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return np.concatenate(merge_multi_segment(outlines)) if len(outlines) > 1 else outlines[0][:, 0]


def train(run: Path, minutes: float, seed: int) -> None:
    model = YOLO("yolo26n-seg.yaml")
    # Choosing the CPU resets torch to one thread fewer than there are cores.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(CORES))
    model.train(
        data=str(run / "data" / "data.yaml"),
        time=minutes / 60,
        imgsz=640,
        batch=4,
        nbs=4,
        seed=seed,
        device="cpu",
        pretrained=False,
        val=False,
        plots=False,
        cache="ram",
        project=str(run.resolve()),
        name="run",
    )


def write_untrained(run: Path, classes: int, frames: list[np.ndarray]) -> None:
    """Write random weights, whose batch norms fit `frames` so that the maps are of an ordinary size."""
    torch.manual_seed(0)
    model = YOLO("yolo26n-seg.yaml")
    model.model = SegmentationModel("yolo26n-seg.yaml", nc=classes, verbose=False).train()
    model.model.task = model.task
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.model(torch.from_numpy(cv2.dnn.blobFromImages(frames[:4], 1 / 255, swapRB=True)))
    (run / WEIGHTS).parent.mkdir(parents=True)
    model.save(run / WEIGHTS)


def predictor(run: Path) -> Callable[[np.ndarray], list[Instance]]:
    """From the checkpoint, since an export's fixed shape would shrink upright photos."""
    model = YOLO(run / WEIGHTS)

    def predict(bgr: np.ndarray) -> list[Instance]:
        (result,) = model.predict(bgr, conf=0.01, max_det=100, retina_masks=True, device="cpu")
        masks = [] if result.masks is None else map(Mask.crop, result.masks.data.numpy())
        return [
            Instance(result.names[int(label)], float(score), mask.box_xyxy, mask)
            for label, score, mask in zip(result.boxes.cls, result.boxes.conf, masks, strict=True)
        ]

    return predict


def timed_calls(run: Path, frames: list[np.ndarray], counts: list[int]) -> dict[str, list[Callable]]:
    """One call for each frame, in each configuration. A prediction makes `counts` masks in its frame.

    The head without NMS is used, so that the time after the network depends on that count alone, and not on
    the weights.
    """
    weights = run / WEIGHTS
    for name, options in EXPORTS.items():
        if not weights.with_name(name).exists():
            YOLO(weights).export(imgsz=FRAME_HW, nms=False, data=str(run / "data" / "data.yaml"), **options)
    onnx_file, float_folder, int8_folder = map(weights.with_name, EXPORTS)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(onnx_file, options, providers=["CPUExecutionProvider"])
    compiled = openvino.compile_model(int8_folder / "last.xml", "CPU")
    batches = [{"images": cv2.dnn.blobFromImage(frame, 1 / 255, swapRB=True)} for frame in frames]
    calls = {
        "bare network, ONNX Runtime": [partial(session.run, None, batch) for batch in batches],
        "bare network, OpenVINO int8": [partial(compiled, batch["images"]) for batch in batches],
    }
    for name, path in (
        ("PyTorch (default)", weights),
        ("OpenVINO", float_folder),
        ("OpenVINO int8", int8_folder),
    ):
        predict = partial(YOLO(path, task="segment").predict, imgsz=FRAME_HW, nms=False, conf=0, device="cpu")
        predict(frames[0])
        calls[f"frame to masks, {name}"] = [
            partial(predict, frame, max_det=count) for frame, count in zip(frames, counts, strict=True)
        ]
    torch.set_num_threads(CORES)
    return calls
