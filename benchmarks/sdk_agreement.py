"""How often MMDeploy's C++ SDK agrees with mmagri on one model's bundle. Linux only.

python benchmarks/sdk_agreement.py BUNDLE PHOTOS [--halve N]
"""

import ctypes
import math
from ctypes import POINTER, byref, c_float, c_int, c_uint8, c_void_p
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import typer

import mmagri
from mmagri.data.capture import Capture
from mmagri.data.images import read_image
from mmagri.jobs.pipeline import screen
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.runtime.agreement import agreement
from mmagri.runtime.decoding import Frame, decode
from mmagri.runtime.sources import find_photos


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Mat = structure(
    data=c_void_p, height=c_int, width=c_int, channel=c_int, format=c_int, type=c_int, device=c_void_p
)
SdkMask = structure(data=POINTER(c_uint8), height=c_int, width=c_int)
Detection = structure(label=c_int, score=c_float, box=c_float * 4, mask=POINTER(SdkMask))
Segmentation = structure(height=c_int, width=c_int, classes=c_int, mask=c_void_p, score=POINTER(c_float))


class Sdk:
    """Through the C API, which the C++ classes wrap. Its Python binding garbles arrays on NumPy 2."""

    def __init__(self, folder):
        package = import_module("mmdeploy_runtime")
        self.library = ctypes.CDLL(str(Path(package.__file__).with_name("libmmdeploy.so.1")))
        self.ours = mmagri.load(folder, backend="cpu")
        self.card, self.handle = self.ours.card, c_void_p()
        self.kind = "segmentor" if self.card.output == "semantic" else "detector"
        self.call("create_by_path", bytes(folder), b"cpu", 0, byref(self.handle))

    def call(self, name, *arguments):
        assert getattr(self.library, f"mmdeploy_{self.kind}_{name}")(*arguments) == 0

    def __call__(self, bgr):
        frame = self.handle, byref(Mat(bgr.ctypes.data, *bgr.shape, format=0, type=2)), 1  # BGR, uint8
        if self.kind == "segmentor":
            self.call("apply", *frame, byref(result := POINTER(Segmentation)()))
            scores = np.ctypeslib.as_array(result[0].score, (1, result[0].classes, *bgr.shape[:2]))
            size_wh = result[0].width, result[0].height
            return decode(
                {"probabilities": scores}, self.card, Frame(size_wh, size_wh), self.card.score_threshold
            )
        self.call("apply", *frame, byref(results := POINTER(Detection)()), byref(count := POINTER(c_int)()))
        return [
            Instance(self.card.classes[found.label], found.score, tuple(found.box), self.mask_of(found))
            for found in results[: count[0]]
        ]

    def compare(self, bgr):
        """Ours against the SDK's instances, and the targets that mmagri's geometry finds in those."""
        job, expected = self.ours.job, self.ours(bgr)
        actual = screen(job, job.plan(job.inspect(self(bgr), Capture(bgr)), expected.size))
        return agreement(expected, actual, self.card.score_threshold)

    @staticmethod
    def mask_of(found):
        if not found.mask:
            return None
        pixels = np.ctypeslib.as_array(found.mask[0].data, (found.mask[0].height, found.mask[0].width))
        return Mask.crop(pixels, *(max(math.floor(side) - 1, 0) for side in found.box[:2]))


def main(bundle: Path, photos: Path, halve: int = 0) -> None:
    """Each photo is first halved `halve` times."""
    sdk, found = Sdk(bundle), []
    for path in find_photos(photos).values():
        bgr = read_image(path)
        for _ in range(halve):
            bgr = cv2.resize(bgr, (bgr.shape[1] // 2, bgr.shape[0] // 2))
        found.append(sdk.compare(bgr))
    gap_px = max(one.metrics["largest_gap_px"] or 0 for one in found)
    agreed = sum(not one.problems for one in found)
    print(f"{agreed} of {len(found)} photos agree. The targets that match are within {gap_px:.1f} px.")


if __name__ == "__main__":
    typer.run(main)
