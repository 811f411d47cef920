"""Answers to the page. The label files are the only lasting state: each edit is saved before it shows."""

import io
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any, Protocol

import cv2
import numpy as np
from PIL import Image

from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.data.classes import class_key
from mmagri.data.parsing import class_name
from mmagri.data.problems import printable
from mmagri.data.shapes import as_points
from mmagri.data.views import draw_depth, draw_infrared
from mmagri.errors import InputError
from mmagri.labelling import clustering, editing
from mmagri.labelling.actions import ACTIONS, Edit
from mmagri.labelling.album import Album
from mmagri.labelling.document import Document, Drawn, revision_of
from mmagri.results import Result

_UNDO_STEPS = 100
_PHOTOS_WITH_UNDO = 20
_MAX_RADIUS_PX = 500

Request = Mapping[str, Any]


class Model(Protocol):
    card: ModelCard

    def predict(self, capture: Capture) -> Result: ...


@dataclass
class _History:
    """Earlier and later shapes of one file, with None for no file. It holds while `revision` does."""

    revision: str = ""
    undo: deque[list[Drawn] | None] = field(default_factory=lambda: deque(maxlen=_UNDO_STEPS))
    redo: deque[list[Drawn] | None] = field(default_factory=deque)


class Session:
    """Not for several threads at once. A request names its `photo` by the key that `describe` gave."""

    def __init__(
        self,
        album: Album,
        classes: Sequence[str] = (),
        model: Model | None = None,
        depth_scale: float | None = None,
    ) -> None:
        self.album, self.model, self._given_classes = album, model, classes
        scale = depth_scale or (model.card.preparation.depth_scale if model else None)
        self._read = lru_cache(1)(lambda key: album.read(album.photos[key], scale))
        self._features = lru_cache(1)(lambda key: clustering.Features(self._read(key)[0]))
        self._cluster = lru_cache(2)(lambda key, settings: self._features(key).cluster(settings))
        self._histories = lru_cache(_PHOTOS_WITH_UNDO)(lambda key: _History())

    def describe(self, request: Request) -> dict[str, Any]:
        classes: dict[str, str] = {}
        for name in (
            *self._given_classes,
            *(self.model.card.classes if self.model else ()),
            *sorted(self.album.classes),
        ):
            classes.setdefault(class_key(name), name)
        return {
            "folder": printable(self.album.root.name),
            "photos": [
                {"key": key, "name": printable(photo.name), "objects": photo.objects}
                for key, photo in self.album.photos.items()
            ],
            "classes": list(classes.values()) or ["fruit"],
            "has_model": self.model is not None,
            "features": clustering.FEATURES,
            "max_k": clustering.MAX_K,
            "max_weight": clustering.MAX_WEIGHT,
            "presets": {"default": asdict(clustering.DEFAULT), "paper": asdict(clustering.PAPER)},
        }

    def labels(self, request: Request) -> dict[str, Any]:
        """A photo's objects. `locked` says why its file will not be written, if so."""
        key = self._key(request)
        capture, notes = self._read(key)
        channels = {"depth": capture.depth_m, "ir": capture.ir}
        missing = [name for name, values in channels.items() if values is None]
        state: dict[str, Any] = {
            "size": capture.size_wh,
            "missing": missing,
            "notes": notes,
            "objects": [],
            "locked": None,
        }
        try:
            document = self._document(key)
            objects = [
                {
                    "id": first,
                    "label": one.name,
                    "by_model": one.by_model,
                    "outline": editing.outline(one.mask),
                }
                for first, one in document.objects.items()
            ]
            history = self._history(key, document)
            state |= {"objects": objects, "revision": document.revision}
            state |= {"can_undo": bool(history.undo), "can_redo": bool(history.redo)}
            self.album.photos[key].objects = len(objects) if document.revision else None
            self.album.classes.update(one.name for one in document.objects.values())
            self.album.check_writable(self.album.photos[key])
        except InputError as error:
            state["locked"] = str(error)
        return state

    def view(self, request: Request) -> bytes:
        """A JPEG of one channel."""
        capture, channel = self._read(self._key(request))[0], request["channel"]
        if channel == "depth" and capture.depth_m is not None:
            picture = draw_depth(capture.depth_m)
        elif channel == "ir" and capture.ir is not None:
            picture = draw_infrared(capture.ir)
        elif channel == "colour":
            picture = capture.bgr
        else:
            picture = capture.bgr[..., ("blue", "green", "red").index(channel)]
        return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()

    def regions(self, request: Request) -> bytes:
        """A PNG of the regions: their borders alone, or with `filled` each cluster in its mean colour."""
        clusters = self._clusters(request)
        is_border = cv2.morphologyEx(clusters, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
        if request.get("filled"):
            some, bgr = (
                clusters[::4, ::4].ravel(),
                self._read(request["photo"])[0].bgr[::4, ::4].reshape(-1, 3),
            )
            sums = np.transpose([np.bincount(some, plane, clustering.MAX_K) for plane in bgr.T[::-1]])
            colours = sums / np.bincount(some, minlength=clustering.MAX_K).clip(1)[:, None]
            picture, clear = Image.fromarray(clusters), None
        else:
            colours = np.full((2, 3), 255)
            picture, clear = Image.fromarray(is_border.view(np.uint8)), 0
        picture.putpalette(colours.astype(np.uint8).tobytes())
        picture.save(content := io.BytesIO(), "PNG", compress_level=1, transparency=clear)
        return content.getvalue()

    def preview(self, request: Request) -> dict[str, Any]:
        """What a click at `x`, `y` would add."""
        document = self._document(self._key(request))
        points = _pixels([request["x"], request["y"]], document.size_wh)
        taken = [one.mask for one in document.objects.values()]
        return {"outline": editing.outline(editing.regions_to_add(self._clusters(request), points, taken))}

    def edit(self, request: Request) -> dict[str, Any]:
        """Apply and save one action, if the page had seen the file as it is now."""
        key = self._key(request)
        document = self._document(key)
        self.album.check_writable(self.album.photos[key])
        if request["revision"] != document.revision:
            raise InputError("The labels were changed elsewhere, and are shown as they are now. Try again.")
        history, action = self._history(key, document), request["action"]
        before, selected = document.shapes if document.revision else None, None
        if action in ("undo", "redo"):
            source, target = (
                (history.undo, history.redo) if action == "undo" else (history.redo, history.undo)
            )
            if source:
                document.save(source[-1])
                source.pop()
                target.append(before)
        else:
            shapes, selected = ACTIONS[action](self._as_edit(request, document))
            if shapes != before:
                document.save(shapes)
                history.undo.append(before)
                history.redo.clear()
        history.revision = revision_of(document.path)
        return {**self.labels(request), "selected": selected}

    def _as_edit(self, request: Request, document: Document) -> Edit:
        capture, model = self._read(request["photo"])[0], self.model
        return Edit(
            document,
            document.objects.get(request.get("selected", -1)),
            class_name(request["label"]).strip(),
            _pixels(request.get("points") or [0, 0], document.size_wh),
            min(max(int(request.get("radius", 0)), 0), _MAX_RADIUS_PX),
            bool(request.get("join")),
            lambda: self._clusters(request),
            lambda: model.predict(capture).instances if model else [],
        )

    def _key(self, request: Request) -> str:
        if request["photo"] not in self.album.photos:
            raise InputError("This folder has no such photo. Reload the page.")
        return request["photo"]

    def _document(self, key: str) -> Document:
        photo = self.album.photos[key]
        return Document(self.album.label_file(photo), photo.path, self._read(key)[0].size_wh)

    def _history(self, key: str, document: Document) -> _History:
        history = self._histories(key)
        # Undoing across another program's change would lose that change.
        if history.revision != document.revision:
            history.revision = document.revision
            history.undo.clear()
            history.redo.clear()
        return history

    def _clusters(self, request: Request) -> np.ndarray:
        weights = tuple(map(float, request["weights"].split(",")))
        return self._cluster(self._key(request), clustering.Settings(int(request["k"]), weights))


def _pixels(points: Any, size_wh: tuple[int, int]) -> np.ndarray:
    return np.floor(as_points(points)).clip(0, np.subtract(size_wh, 1)).astype(int)
