"""`mmagri predict`: an image or a folder to `results.jsonl` and pictures."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmagri.data.images import list_images, read_image, write_image
from mmagri.errors import InputError
from mmagri.files import atomic_file
from mmagri.runtime.drawing import draw_result
from mmagri.runtime.predictor import Predictor

RESULTS_FILE = "results.jsonl"
PICTURES_FOLDER = "pictures"
# Added to the whole name, so that a.jpg and a.png do not share a picture and no photo is replaced.
PICTURE_SUFFIX = ".result.jpg"


@dataclass
class Tally:
    frames: int = 0
    targets: int = 0
    unreadable: list[str] = field(default_factory=list)


def find_photos(source: Path) -> dict[str, Path]:
    """The photos in `source` by their names below it. Pictures from an earlier run are left out."""
    if source.is_file():
        return {source.name: source}
    if not source.is_dir():
        raise InputError(f"{source} does not exist. Name an image or a folder of images.")
    photos = [path for path in list_images(source) if not path.name.endswith(PICTURE_SUFFIX)]
    if not photos:
        raise InputError(f"{source} holds no images.")
    return {path.relative_to(source).as_posix(): path for path in photos}


def predict_photos(
    predictor: Predictor, photos: dict[str, Path], out: Path, track: Callable[[list], Iterable] = iter
) -> Tally:
    """An unreadable photo is listed in the tally, and does not cost the results of the others."""
    tally = Tally()
    with atomic_file(out / RESULTS_FILE) as scratch, scratch.open("w", encoding="utf-8") as lines:
        for frame, (name, path) in enumerate(track(list(photos.items()))):
            try:
                bgr = read_image(path)
            except InputError as error:
                tally.unreadable.append(str(error))
                continue
            result = replace(predictor(bgr), source=name, frame=frame)
            print(json.dumps(result.to_json()), file=lines)
            write_image(
                out / PICTURES_FOLDER / f"{name}{PICTURE_SUFFIX}",
                draw_result(bgr, result, predictor.card.classes),
            )
            tally.frames += 1
            tally.targets += len(result.targets)
        if not tally.frames:
            raise InputError("\n".join(tally.unreadable))
    return tally
