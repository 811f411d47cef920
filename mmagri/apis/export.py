"""`mmagri export`: a checkpoint to a bundle that is shown to agree with it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mmengine import Config

from mmagri.apis.data import DataFolder, choose_split
from mmagri.apis.load import ModelChoice
from mmagri.card import FORMAT_VERSION, ModelCard
from mmagri.console import say
from mmagri.data.classes import ClassMap
from mmagri.data.convert import refuse_inside
from mmagri.data.layout import Layout
from mmagri.deploy.compare import HALF_TOLERANCE, TOLERANCE, Disagreement, Frames, OutputComparison, compare
from mmagri.deploy.export import export_onnx, read_deploy_config, without_thresholds
from mmagri.deploy.quantise import CALIBRATION_PHOTOS, Int8Data, check_drift, check_loss, inputs_seen, measure
from mmagri.deploy.sdk import write_sdk_files
from mmagri.engine.networks import TorchNetwork
from mmagri.engine.remembered_photos import REMEMBERED_PHOTOS, read_remembered_photos
from mmagri.errors import InputError
from mmagri.files import atomic_folder, write_bytes, write_json
from mmagri.runtime.backends import OPENVINO_ERRORS, Backend, OpenVinoNetwork, has_fast_openvino
from mmagri.runtime.bundle import COMPARISON_FILE, NETWORK_FILE, STEM_FOLDER, open_bundle, seal_bundle
from mmagri.runtime.predictor import Opened, Predictor
from mmagri.runtime.preparation import prepare
from mmagri.runtime.trial_frames import (
    as_bright_as_learnt,
    empty_frame,
    evenly,
    photo_frames,
    synthetic_frame,
)
from mmagri.runtime.truss_and_stem import predictor_of
from mmagri.scoring import build_scorer

MAX_PHOTOS_COMPARED = 20


@dataclass(frozen=True)
class _Export:
    config: Config
    backend: Backend
    frames: Frames

    def write(self, models: list[Opened], folder: Path) -> dict[str, Any]:
        """Export the first of `models`, whose stem model is in `folder` already, and compare the two."""
        card, network = models[0]
        assert isinstance(network, TorchNetwork)
        export_onnx(network.model.cpu(), card, folder / NETWORK_FILE, self.config)
        seal_bundle(folder, card)
        write_sdk_files(folder, card)
        bundle = self.open(folder)
        is_half = self.backend.name.endswith("fp16")
        outputs = OutputComparison(HALF_TOLERANCE if is_half else TOLERANCE)
        frames = compare(models, bundle, self.frames, outputs)
        found_nothing = not (outputs.values or outputs.rows)
        if found_nothing:
            self._compare_without_thresholds(models[0], outputs)
        # In float32, only attention is faster in OpenVINO, which fuses it.
        has_attention = any(name.endswith(".attn") for name, _ in network.model.named_modules())
        if has_attention and not found_nothing and _may_prefer_openvino(card):
            with _openvino_trial():
                compare(models, self._in_openvino(bundle, folder), self.frames, OutputComparison(TOLERANCE))
                seal_bundle(folder, card, prefer_openvino=True)
        return {
            "format_version": FORMAT_VERSION,
            "backend": getattr(bundle[0][1], "description", None),
            "score_threshold": card.score_threshold,
            "frames": frames,
            "outputs": asdict(outputs) | {"without_thresholds": found_nothing},
        }

    def open(self, folder: Path) -> list[Opened]:
        return ModelChoice(folder, backend=self.backend).open()

    def _in_openvino(self, bundle: list[Opened], folder: Path) -> list[Opened]:
        """As the default back end would run it, except that a failure is raised."""
        network = OpenVinoNetwork((folder / NETWORK_FILE).read_bytes(), Backend(threads=self.backend.threads))
        return [(bundle[0][0], network), *bundle[1:]]

    def quantise(self, places: list[Path], data: Int8Data) -> dict[str, Any]:
        """Turn the bundle and any stem bundle to int8, and return the loss. Raises if that is too much."""
        from mmagri.deploy.int8_graph import to_int8  # needs the export extra

        say(f"Calibrating int8 on {len(data.train)} photos, and scoring it on {len(data.val)}.")
        folder, full = places[0], self.open(places[0])
        for index, place in reversed(list(enumerate(places))):
            graph = place / NETWORK_FILE
            write_bytes(graph, to_int8(graph.read_bytes(), inputs_seen(full, index, data.train)))
            seal_bundle(place, full[index][0], int8=True)
        original = predictor_of(full)
        metric, before = build_scorer(original.card).main_metric(), measure(original, data.val)
        quantised = self.open(folder)
        after = measure(predictor_of(quantised), data.val)
        check_loss(metric, before, after)
        network_ms = {"float32": before.network_ms, "int8": after.network_ms}
        loss = {"float32": before.score, "int8": after.score, "network_ms": network_ms}
        if _may_prefer_openvino(full[0][0]):
            with _openvino_trial():
                fast = measure(predictor_of(self._in_openvino(quantised, folder)), data.val)
                check_drift(before, after, fast)
                loss["openvino"] = {"int8": fast.score, "network_ms": fast.network_ms}
                seal_bundle(folder, full[0][0], int8=True, prefer_openvino=True)
        return {"metric": metric, **loss, "train_photos": len(data.train), "val_photos": len(data.val)}

    def _compare_without_thresholds(self, model: Opened, outputs: OutputComparison) -> None:
        """A detector's lowest threshold is part of its graph, so a second graph is made without it."""
        card, network = model
        assert isinstance(network, TorchNetwork)
        eager = TorchNetwork(without_thresholds(network.model), card.output)
        with tempfile.TemporaryDirectory() as folder:
            export_onnx(eager.model, card, Path(folder, NETWORK_FILE), self.config)
            seal_bundle(Path(folder), card)
            _, exported = open_bundle(Path(folder), self.backend)
        for read in self.frames.values():
            batch, _ = prepare(read(), card.preparation)
            outputs.add(eager(batch), exported(batch))
        if outputs.problem:
            raise Disagreement(outputs.problem)
        if not outputs.rows:
            raise InputError(
                "The model detects nothing in the sample frames at any score, so its export cannot be "
                "checked. Name photos with objects in them with --compare-on, or train it again."
            )


def _may_prefer_openvino(card: ModelCard) -> bool:
    """A stem model's regions vary in shape, and OpenVINO compiles for each."""
    return card.job != "stem" and has_fast_openvino()


@contextmanager
def _openvino_trial() -> Iterator[None]:
    """A bundle that fails in OpenVINO is still good, and only slower."""
    try:
        yield
    except OPENVINO_ERRORS as error:
        cause = error.cause if isinstance(error, Disagreement) else str(error).strip().partition("\n")[0]
        say(f"Note: by default this bundle runs in ONNX Runtime, since it failed in OpenVINO: {cause}")


def export_bundle(
    choice: ModelChoice,
    out: Path,
    photos: Path | None = None,
    int8_data: Path | None = None,
    deploy_config: Config | None = None,
    layout: Layout | None = None,
) -> dict[str, Any]:
    """Write the bundle if it agrees with the checkpoint on `choice.backend`, and return the comparison.

    With `int8_data`, the bundle that agreed is then quantised, and kept only if it scores nearly as well.
    """
    for path in (choice.path, choice.stem):
        if path is not None and path.is_dir():
            raise InputError(f"{path} is a folder. Export takes checkpoints (best.pth), and not bundles.")
    if int8_data is not None:
        refuse_inside(out, int8_data)
    with atomic_folder(out) as folder:
        models = replace(choice, backend=Backend(threads=choice.backend.threads)).open()
        original = predictor_of(models)
        data = None if int8_data is None else _read_int8_data(DataFolder(int8_data, layout), original.card)
        frames = _drawn_frames(original) | _photo_frames(choice.path, original.card, photos, data)
        export = _Export(deploy_config or read_deploy_config(), choice.backend, frames)
        places = [folder, folder / STEM_FOLDER][: len(models)]
        # The stem model first, since the outer card holds its checksum.
        stem_first = list(enumerate(places))[::-1]
        records = {place: export.write(models[index:], place) for index, place in stem_first}
        loss = None if data is None else export.quantise(places, data)
        for place, record in records.items():
            record["int8"] = loss
            write_json(place / COMPARISON_FILE, record)
    return records[folder]


def _read_int8_data(folder: DataFolder, card: ModelCard) -> Int8Data:
    try:
        val, train = (choose_split(folder, name, card, ClassMap()).samples for name in ("val", "train"))
    except InputError as error:
        raise InputError(f"--int8 needs the model's data, with its train and val. {error}") from error
    return Int8Data(evenly(train, CALIBRATION_PHOTOS), val)


def _drawn_frames(model: Predictor) -> Frames:
    preparation = model.card.preparation
    scene = partial(synthetic_frame, model.job.scenes, depth=preparation.input_channels > 3)
    return {
        "a wide synthetic scene": lambda: as_bright_as_learnt(scene(0, (640, 480)), preparation),
        "a tall synthetic scene": lambda: as_bright_as_learnt(scene(1, (405, 719)), preparation),
        "a frame of faint noise": lambda: as_bright_as_learnt(empty_frame(), preparation),
    }


def _photo_frames(checkpoint: Path, card: ModelCard, given: Path | None, data: Int8Data | None) -> Frames:
    """The photos that were named, or else some of `val`, since a model finds little in drawn scenes."""
    if given is not None:
        return photo_frames(given, card.preparation, MAX_PHOTOS_COMPARED)
    if data is not None:
        captures = [sample.capture(card.preparation) for sample in evenly(data.val, REMEMBERED_PHOTOS)]
    else:
        captures = read_remembered_photos(checkpoint, card)
    return {f"photo {number} of val": partial(copy, capture) for number, capture in enumerate(captures, 1)}
