"""YOLO26n-seg for ../compare.py, which runs this file with the Python of the peers' environment."""

import json
import os
import sys
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
# Ultralytics takes one core unless told otherwise, and would reach for the network.
os.environ.update(OMP_NUM_THREADS=str(CORES), YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")

import cv2  # noqa: E402
import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
import torch  # noqa: E402
from pycocotools import mask as coco_mask  # noqa: E402
from ultralytics import YOLO  # noqa: E402

FRAME_HW = (480, 640)


def train(folder: Path, minutes: float, seed: int) -> None:
    model = YOLO("yolo26n-seg.yaml")
    # Choosing the CPU resets torch to one thread fewer than there are cores.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(CORES))
    model.train(
        data=str(folder / "data" / "data.yaml"),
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
        project=str(folder),
        name="run",
    )
    YOLO(folder / "run" / "weights" / "last.pt").export(format="onnx", imgsz=FRAME_HW)


def predict(folder: Path, photos: list[str]) -> list[list[dict]]:
    """From the checkpoint, since the export's fixed shape would shrink upright photos."""
    model, found = YOLO(folder / "run" / "weights" / "last.pt"), []
    for photo in photos:
        (result,) = model.predict(photo, conf=0.01, max_det=100, retina_masks=True, device="cpu")
        masks = [] if result.masks is None else result.masks.data.numpy().astype(np.uint8)
        found.append(
            [
                {"label": int(label), "score": float(score), "rle": _rle(mask)}
                for label, score, mask in zip(result.boxes.cls, result.boxes.conf, masks, strict=True)
            ]
        )
    return found


def _rle(mask: np.ndarray) -> dict:
    rle = coco_mask.encode(np.asfortranarray(mask))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def time_frames(folder: Path, photos: list[str]) -> dict[str, list[float]]:
    """Milliseconds for the bare network, and for Ultralytics' own prediction at its defaults."""
    path, frames = folder / "run" / "weights" / "last.onnx", [cv2.imread(photo) for photo in photos]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    batches = [{"images": cv2.dnn.blobFromImage(frame, 1 / 255, swapRB=True)} for frame in frames]
    network = _times(lambda batch: session.run(None, batch), batches)
    model = YOLO(path, task="segment")
    model.predict(frames[0], imgsz=FRAME_HW, device="cpu")
    torch.set_num_threads(CORES)
    return {
        "network": network,
        "frame to masks": _times(lambda x: model.predict(x, imgsz=FRAME_HW, device="cpu"), frames),
    }


def _times(call, inputs: list) -> list[float]:
    marks = []
    for item in inputs[:3] + inputs:
        began = time.perf_counter()
        call(item)
        marks.append(1000 * (time.perf_counter() - began))
    return marks[3:]


if __name__ == "__main__":
    action, folder, arguments = sys.argv[1], Path(sys.argv[2]).resolve(), json.load(sys.stdin)
    answer = {"train": train, "predict": predict, "time": time_frames}[action](folder, **arguments)
    (folder / "answer.json").write_text(json.dumps(answer))
