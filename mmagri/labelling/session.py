"""Answers to the page. The label files are the only lasting state: each edit is saved before it shows."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Protocol

import cv2
import numpy as np

from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.data.classes import class_key
from mmagri.data.formats.labelme_writer import MODEL_LABELLED
from mmagri.data.parsing import class_name
from mmagri.data.problems import printable
from mmagri.data.shapes import as_points
from mmagri.data.views import draw_depth, draw_infrared
from mmagri.errors import InputError
from mmagri.labelling import clustering, editing, review, stalks
from mmagri.labelling.actions import ACTIONS
from mmagri.labelling.class_list import ClassList
from mmagri.labelling.dataset import Dataset, Photo
from mmagri.labelling.document import Content, Document, LabelledObject, revision_of
from mmagri.labelling.edit import Edit
from mmagri.labelling.prefetch import Prefetcher
from mmagri.masks import Mask
from mmagri.results import Instance, Result

if TYPE_CHECKING:
    from mmagri.labelling.sam import Sam

_UNDO_STEPS = 100
_PHOTOS_WITH_UNDO = 20
_MAX_RADIUS_PX = 500

Request = Mapping[str, Any]


class Model(Protocol):
    card: ModelCard

    def predict(self, capture: Capture) -> Result: ...


class History:
    """Earlier and later contents of the file, with None for no file."""

    def __init__(self) -> None:
        self.revision = ""
        """Of the file as the last step left it."""
        self.undo: deque[Content | None] = deque(maxlen=_UNDO_STEPS)
        self.redo: deque[Content | None] = deque()

    def follow(self, revision: str) -> None:
        """Forget every step if another program has written the file, since undoing would lose its change."""
        if revision != self.revision:
            self.revision = revision
            self.undo.clear()
            self.redo.clear()


class Session:
    """Not for several threads at once. A request names its `photo` by the key that `describe` gave.

    `roles` say which classes are main stems and laterals, where their names do not.
    """

    def __init__(
        self,
        dataset: Dataset,
        classes: Sequence[str] = (),
        model: Model | None = None,
        depth_scale: float | None = None,
        sam: "Sam | None" = None,
        roles: Mapping[str, str] | None = None,
    ) -> None:
        self.dataset, self.model, self.sam = dataset, model, sam
        roles = dict(roles or {})
        if model:
            classes = [*classes, *model.card.classes]
            depth_scale = depth_scale or model.card.preparation.depth_scale
            roles = (dict(model.card.roles) if model.card.job == "pruning" else {}) | roles
        self.classes = ClassList(dataset.out or dataset.root, [*classes, *sorted(dataset.classes)], roles)

        def read(key: str) -> tuple[Capture, list[str]]:
            return dataset.read(dataset.photos[key], depth_scale)

        self._read = lru_cache(2)(read)
        self._features = lru_cache(1)(lambda key: clustering.Features(self._read(key)[0]))
        self._cluster = lru_cache(2)(lambda key, settings: self._features(key).cluster(settings))
        self._histories = lru_cache(_PHOTOS_WITH_UNDO)(lambda key: History())
        self._embeddings = Prefetcher(lambda key: self._needed_sam().encode(read(key)[0].bgr))
        self._segment_once = lru_cache(1)(
            lambda key, *prompt: self._needed_sam().segment(self._embeddings.get(key), *prompt)
        )

    def close(self) -> None:
        self._embeddings.close()

    def describe(self, request: Request) -> dict[str, Any]:
        return {
            "folder": printable(self.dataset.root.name),
            "photos": [
                {"key": key, "name": printable(photo.name), **_progress(photo)}
                for key, photo in self.dataset.photos.items()
            ],
            "classes": self.classes.names,
            "has_model": self.model is not None,
            "has_sam": self.sam is not None,
            "has_stalks": "lateral" in self.classes.roles().values(),
            "features": clustering.FEATURES,
            "max_k": clustering.MAX_K,
            "max_weight": clustering.MAX_WEIGHT,
            "presets": {"default": asdict(clustering.DEFAULT), "paper": asdict(clustering.PAPER)},
        }

    def add_class(self, request: Request) -> dict[str, Any]:
        label = self.classes.spelling(class_name(request["label"]).strip())
        self.classes.save()
        return {"label": label, "classes": self.classes.names}

    def labels(self, request: Request) -> dict[str, Any]:
        """A photo's objects. `locked` says why its file will not be written, if so."""
        key = self._key(request)
        photo, (capture, notes) = self.dataset.photos[key], self._read(key)
        channels = {"depth": capture.depth_m, "ir": capture.ir}
        missing = [name for name, values in channels.items() if values is None]
        answer: dict[str, Any] = {"size": capture.size_wh, "missing": missing, "notes": notes, "objects": []}
        try:
            document, history = self._open(key)
            self.classes.add(one.name for one in document.objects.values())
            roles = self.classes.roles()
            answer |= {
                "objects": [self._describe_object(one, document, roles) for one in document.objects.values()],
                "revision": history.revision,
                "can_undo": bool(history.undo),
                "can_redo": bool(history.redo),
            }
            self.dataset.check_writable(photo)
        except InputError as error:
            answer["locked"] = str(error)
        return answer | {"classes": self.classes.names, "progress": _progress(photo)}

    def _describe_object(
        self, one: LabelledObject, document: Document, roles: dict[str, str]
    ) -> dict[str, Any]:
        truss = document.truss_of(one)
        return {
            "id": one.id,
            "label": self.classes.spelling(one.name),
            "outline": editing.outline(one.mask),
            "box": [int(side) for side in one.mask.box_xyxy],
            "is_box": one.is_box,
            "is_lateral": roles.get(class_key(one.name)) == "lateral",
            "is_ignored": one.is_ignored,
            "is_proposed": one.is_proposed,
            "by_model": one.has_flag(MODEL_LABELLED),
            "score": one.get("score"),
            "lines": one.get("centre_lines") if len(one.shapes) == 1 else None,
            "junction": one.get("junction"),
            "truss": truss.id if truss else None,
        }

    def view(self, request: Request) -> bytes:
        """A JPEG of one channel."""
        return _channel_jpeg(self._read(self._key(request))[0], request["channel"])

    def regions(self, request: Request) -> bytes:
        """A PNG of the regions: their borders alone, or with `filled` each cluster in its mean colour."""
        clusters = self._clusters(request)
        if request.get("filled"):
            return clustering.clusters_png(clusters, self._read(request["photo"])[0].bgr)
        return clustering.borders_png(clusters)

    def prepare(self, request: Request) -> dict[str, Any]:
        """Start SAM's encoder on the `photos` that the user is at and will come to next."""
        self._needed_sam()
        self._embeddings.want([self._key({"photo": key}) for key in request["photos"]])
        return {}

    def preview(self, request: Request) -> dict[str, Any]:
        """What a click at `x`, `y` with the `tool` would add. It never waits for SAM's encoder."""
        key = self._key(request)
        document, _ = self._open(key)
        points = _pixels([request["x"], request["y"]], document.size_wh)
        if request.get("tool") != "sam":
            taken = [one.mask for one in document.objects.values() if not one.is_box]
            mask = editing.regions_to_add(self._clusters(request), points, taken)
        else:
            mask = self._segment(key, points) if self._embeddings.is_ready(key) else Mask.union([])
        return {"outline": editing.outline(mask)}

    def propose(self, request: Request) -> dict[str, Any]:
        """Save the model's proposals for a photo, if it is unlabelled. The page asks this of each in turn."""
        key = self._key(request)
        photo, (document, _) = self.dataset.photos[key], self._open(key)
        if photo.state == "unlabelled":
            proposed = review.with_proposals(document, self._predict(key))
            if proposed.shapes:
                self.dataset.save(photo, proposed.content)
                photo.note(proposed.content)
        return _progress(photo)

    def edit(self, request: Request) -> dict[str, Any]:
        """Apply and save one action, if the page had seen the file as it is now."""
        key = self._key(request)
        photo, (document, history) = self.dataset.photos[key], self._open(key)
        if request["revision"] != history.revision:
            raise InputError("The labels were changed elsewhere, and are shown as they are now. Try again.")
        before = document.content if history.revision else None
        if request["action"] in ("undo", "redo"):
            source, target = history.undo, history.redo
            if request["action"] == "redo":
                source, target = target, source
            if source:
                self.dataset.save(photo, source[-1])
                source.pop()
                target.append(before)
            old = document.objects.get(request.get("selected", -1))
            selected = _selection_after_undo(old, document, self.dataset.open(photo, document.size_wh))
        else:
            edited, selected = ACTIONS[request["action"]](self._as_edit(request, document))
            self.classes.add(one.name for one in edited.objects.values())
            if edited.content != document.content:
                edited = stalks.with_junctions(document, edited, self.classes.roles())
                edited = review.settled(document, edited)
                self.dataset.save(photo, edited.content)
                history.undo.append(before)
                history.redo.clear()
        history.revision = revision_of(document.path)
        self.classes.save()
        return self.labels(request) | {"selected": selected}

    def _as_edit(self, request: Request, document: Document) -> Edit:
        key = request["photo"]
        return Edit(
            document,
            selected=document.objects.get(request.get("selected", -1)),
            clicked=document.objects.get(request.get("clicked", -1)),
            name=class_name(request["label"]).strip(),
            roles=self.classes.roles_by_name(),
            points=_pixels(request.get("points") or [0, 0], document.size_wh),
            stretches=stalks.as_stretches(request.get("lines", []), document.size_wh),
            radius=min(max(int(request.get("radius", 0)), 0), _MAX_RADIUS_PX),
            join=bool(request.get("join")),
            clusters=partial(self._clusters, request),
            predict=partial(self._predict, key),
            segment=partial(self._segment, key),
        )

    def _key(self, request: Request) -> str:
        if request["photo"] not in self.dataset.photos:
            raise InputError("This folder has no such photo. Reload the page.")
        return request["photo"]

    def _open(self, key: str) -> tuple[Document, History]:
        photo, history = self.dataset.photos[key], self._histories(key)
        history.follow(revision_of(self.dataset.label_file(photo)))
        return self.dataset.open(photo, self._read(key)[0].size_wh), history

    def _clusters(self, request: Request) -> np.ndarray:
        weights = tuple(map(float, request["weights"].split(",")))
        return self._cluster(self._key(request), clustering.Settings(int(request["k"]), weights))

    def _predict(self, key: str) -> Sequence[Instance]:
        if self.model is None:
            raise InputError("Proposals need a model. Start mmagri label with --model.")
        return self.model.predict(self._read(key)[0]).instances

    def _needed_sam(self) -> "Sam":
        if self.sam is None:
            raise InputError("This tool needs SAM. Start mmagri label with --sam.")
        return self.sam

    def _segment(self, key: str, inside: Any = (), outside: Any = (), box: Any = None) -> Mask:
        """A click at the place that was just previewed costs nothing more."""
        return self._segment_once(
            key, tuple(map(tuple, inside)), tuple(map(tuple, outside)), box and tuple(box)
        )


def _progress(photo: Photo) -> dict[str, Any]:
    return {"state": photo.state, "confidence": photo.confidence}


def _pixels(points: Any, size_wh: tuple[int, int]) -> np.ndarray:
    return np.floor(as_points(points)).clip(0, np.subtract(size_wh, 1)).astype(int)


def _selection_after_undo(old: LabelledObject | None, before: Document, after: Document) -> int | None:
    """Return the id of the `old` selection, even if reshaped or renamed, or of a proposal that is back."""
    for one in after.objects.values():
        if one.is_proposed and one.shapes[0] not in before.shapes:
            return one.id
    if old is None:
        return None
    ious = {}
    for one in after.objects.values():
        is_alike = class_key(one.name) == class_key(old.name) and one.is_box == old.is_box
        is_reshaped = is_alike and 2 * one.mask.overlap(old.mask) >= min(one.mask.area, old.mask.area)
        if is_reshaped or one.mask.iou(old.mask) > 0.5:
            ious[one.id] = one.mask.iou(old.mask)
    return max(ious, key=ious.__getitem__, default=None)


def _channel_jpeg(capture: Capture, channel: str) -> bytes:
    if channel == "depth" and capture.depth_m is not None:
        picture = draw_depth(capture.depth_m)
    elif channel == "ir" and capture.ir is not None:
        picture = draw_infrared(capture.ir)
    elif channel == "colour":
        picture = capture.bgr
    else:
        picture = capture.bgr[..., ("blue", "green", "red").index(channel)]
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
