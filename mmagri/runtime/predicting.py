"""`mmagri predict`: a photo, a folder or a video to `results.jsonl`, pictures and the job's own files."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmagri.data.images import write_image
from mmagri.errors import InputError
from mmagri.files import atomic_file
from mmagri.runtime.drawing import draw_result
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.sources import PICTURE_SUFFIX, Photos, Video

RESULTS_FILE = "results.jsonl"
PICTURES_FOLDER = "pictures"
VIDEO_PICTURES = 100
"""An hour of video would otherwise fill the disk with 100,000."""
_STRIDE_OF_UNKNOWN_LENGTH = 30


@dataclass
class Tally:
    frames: int = 0
    targets: int = 0
    pictures: int = 0
    files: list[Path] = field(default_factory=list)
    """The job's own."""


def predict_frames(
    predictor: Predictor,
    source: Photos | Video,
    out: Path,
    pictures: int | None = None,
    on_frame: Callable[[], object] = lambda: None,
) -> Tally:
    """Holds one frame at a time. At most `pictures` are drawn, evenly spread: by default, every photo's."""
    is_video = isinstance(source, Video)
    if pictures is None:
        pictures = VIDEO_PICTURES if is_video else source.length
    stride = math.ceil(source.length / max(pictures, 1)) or _STRIDE_OF_UNKNOWN_LENGTH
    tally, run = Tally(), predictor.job.start_run(predictor.card)
    with atomic_file(out / RESULTS_FILE) as scratch, scratch.open("w", encoding="utf-8") as lines:
        for frame in source:
            result = predictor(frame.bgr)
            result = run.add(
                replace(result, source=frame.source, frame=frame.index, timestamp=frame.timestamp)
            )
            print(json.dumps(result.to_json()), file=lines)
            if frame.index % stride == 0 and tally.pictures < pictures:
                picture = draw_result(frame.bgr, result, predictor.card.classes)
                predictor.job.draw(picture, result)
                name = f"{frame.source}.{frame.index:06d}" if is_video else frame.source
                write_image(out / PICTURES_FOLDER / f"{name}{PICTURE_SUFFIX}", picture)
                tally.pictures += 1
            tally.frames += 1
            tally.targets += len(result.targets)
            on_frame()
        if not tally.frames:
            raise InputError("\n".join(source.problems))
    tally.files = run.write(out)
    return tally
