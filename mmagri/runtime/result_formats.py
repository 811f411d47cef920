"""`predict --format`: the instances as COCO or labelme files, for other tools."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from glob import escape
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from mmagri.console import say
from mmagri.data.classes import ClassMap, class_key
from mmagri.data.coco_writer import CocoWriter
from mmagri.data.convert import plain_suffixes
from mmagri.data.folder import Folder, MissingPhotoError
from mmagri.data.formats import coco
from mmagri.data.formats.labelme_writer import new_file, proposed_shape, write_labelme
from mmagri.data.images import fold_name, is_image, write_image
from mmagri.data.parsing import read_json
from mmagri.data.samples import Label
from mmagri.errors import InputError
from mmagri.files import write_bytes
from mmagri.results import Instance, Result
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.sources import Source, SourceFrame
from mmagri.runtime.sources.files import Photos


class FormatWriter(ABC):
    """Writes a run's results into `out/<name>/`. Nothing is written before the first `add`."""

    name: ClassVar[str]

    def __init__(self, out: Path, source: Source) -> None:
        data_folder = _data_folder(source.path) if source.path else None
        if data_folder and out.resolve().is_relative_to(data_folder.resolve()):
            raise InputError(
                f"The {self.name} files would be taken for labels of {data_folder}. Name an --out outside it."
            )
        self.folder = out / self.name
        self.photo_paths = source.paths if isinstance(source, Photos) else {}

    @abstractmethod
    def add(self, frame: SourceFrame, result: Result) -> None: ...

    @abstractmethod
    def finish(self) -> list[Path]:
        """Write what is left, and return the paths to show to the user."""

    def _save_frame(self, frame: SourceFrame) -> str:
        """Give a stream's frame a file, which these formats need, and return its name."""
        file_name = f"{Path(frame.source).name}.{frame.index:06d}.jpg"
        write_image(self.folder / file_name, frame.capture.bgr)
        return file_name


class LabelmeFiles(FormatWriter):
    """A copy of each photo with its labelme file beside it. The shapes are marked as unreviewed."""

    name = "labelme"

    def __init__(self, out: Path, source: Source) -> None:
        super().__init__(out, source)
        self._taken: set[str] = set()

    def add(self, frame: SourceFrame, result: Result) -> None:
        if original := self.photo_paths.get(frame.source):
            photo = self._free_path(self.folder / frame.source)
            content = original.read_bytes()
            if plain_suffixes(original, content):  # labelme can open it as it is
                write_bytes(photo, content)
            else:
                # labelme cannot open HEIC, and would not show a 16-bit photo as the model saw it.
                is_jpeg = photo.suffix.lower() in (".jpg", ".jpeg")
                photo = photo if is_jpeg else photo.with_suffix(".png")
                write_image(photo, frame.capture.bgr)
        else:
            photo = self.folder / self._save_frame(frame)
        shapes = [proposed_shape(instance) for instance in result.instances]
        write_labelme(photo.with_suffix(".json"), new_file(result.size, shapes), photo)

    def finish(self) -> list[Path]:
        return [self.folder]

    def _free_path(self, photo: Path) -> Path:
        """Rename the second of a.jpg and a.png, which would share a.json."""
        free, copies = photo, count(2)
        while fold_name(str(free.with_suffix(".json"))) in self._taken:
            free = photo.with_stem(f"{photo.stem}-{next(copies)}")
        self._taken.add(fold_name(str(free.with_suffix(".json"))))
        return free


class CocoFiles(FormatWriter):
    """`annotations.json` holds the result's instances as a data set.

    Where the photos have COCO labels, it takes their ids, and `results.json` is written for pycocotools. That
    holds the weak instances too, which AP counts, so the network runs on each photo again.
    """

    name = "coco"

    def __init__(self, out: Path, source: Source, predictor: Predictor, labels: Path | None = None) -> None:
        super().__init__(out, source)
        self._predictor, card = predictor, predictor.card
        self._dataset = CocoWriter(card.classes, coco.PREDICTED)
        self._for_scoring = CocoWriter(card.classes)
        self._image_ids: dict[str, Any] = {}
        self._new_image_ids = _ids_after([])
        if self.photo_paths and source.path and (labels or source.path.is_dir()):
            folder = Folder(source.path if source.path.is_dir() else source.path.parent)
            found = [labels] if labels else coco.label_files(folder)
            if len(found) == 1:
                self._take_ids(found[0], folder)
        if labels and not self._image_ids:
            raise InputError(f"--coco-labels {labels} lists none of these photos. Name their own label file.")
        if self.photo_paths and not self._image_ids:
            say("To score these photos with pycocotools, name their labels with --coco-labels.")

    def add(self, frame: SourceFrame, result: Result) -> None:
        file_name = frame.source if self.photo_paths else self._save_frame(frame)
        image_id = self._image_ids.get(file_name)
        if image_id is None:
            image_id = next(self._new_image_ids)
        else:
            down_to_score_floor = self._predictor.find_instances(frame.capture)
            _add_instances(self._for_scoring, image_id, down_to_score_floor, result.size)
        self._dataset.add_image(file_name, result.size, id=image_id)
        _add_instances(self._dataset, image_id, result.instances, result.size)

    def finish(self) -> list[Path]:
        dataset, results = self.folder / "annotations.json", self.folder / "results.json"
        self._dataset.write(dataset)
        if not self._image_ids:
            return [dataset]
        write_bytes(results, json.dumps(self._for_scoring.annotations).encode())
        return [dataset, results]

    def _take_ids(self, labels: Path, folder: Folder) -> None:
        """Pair photos and classes with the label file's, as `mmagri test` does."""
        content, card = read_json(labels), self._predictor.card
        try:
            images = [(str(image["file_name"]), image["id"]) for image in content["images"]]
            categories = [(str(kind["name"]), kind["id"]) for kind in content["categories"]]
        except (KeyError, TypeError) as error:
            raise InputError(f"{labels} is not a COCO file with `images` and `categories`.") from error
        names = {path.resolve(): name for name, path in self.photo_paths.items()}
        for file_name, image_id in images:
            with suppress(MissingPhotoError):
                if name := names.get(folder.find_photo(labels, file_name, None).resolve()):
                    self._image_ids[name] = image_id
        self._new_image_ids = _ids_after(image_id for _, image_id in images)
        class_map = ClassMap(card.renames, card.drops)
        ids = {class_key(class_map.apply(name) or ""): number for name, number in reversed(categories)}
        new_ids = _ids_after(number for _, number in categories)
        for name in card.classes:
            number = ids[class_key(name)] if class_key(name) in ids else next(new_ids)
            self._dataset.category_ids[name] = self._for_scoring.category_ids[name] = number


def _data_folder(source: Path) -> Path | None:
    """Return the source if it is a folder, or a single photo's folder if that holds the photo's labels."""
    if not (source.is_file() and is_image(source)):
        return source
    stem = escape(source.stem)
    patterns = [f"{stem}.txt", f"{stem}.xml", f"{stem}.json", f"labels/{stem}.txt", f"masks/{stem}.*"]
    is_labelled = any(any(source.parent.glob(pattern)) for pattern in patterns)
    return source.parent if is_labelled else None


def _add_instances(
    writer: CocoWriter, image_id: Any, found: Sequence[Instance], size_wh: Sequence[int]
) -> None:
    for instance in found:
        rle = None if instance.mask is None else instance.mask.to_rle(size_wh)
        writer.add_label(image_id, Label(instance.label, instance.box, rle), score=float(instance.score))


def _ids_after(taken: Iterable[Any]) -> Iterator[int]:
    return count(1 + max((number for number in taken if isinstance(number, int)), default=0))
