"""int8: a graph's backbone and neck, by ONNX Runtime's static quantiser, and what that costs on `val`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from mmagri.data.samples import Sample
from mmagri.deploy.compare import Recorder
from mmagri.deploy.export import quiet
from mmagri.errors import InputError
from mmagri.files import atomic_file
from mmagri.runtime.evaluation import predict_samples
from mmagri.runtime.predictor import Opened, Predictor
from mmagri.runtime.timing import stage_times
from mmagri.runtime.trial_frames import evenly
from mmagri.runtime.truss_and_stem import predictor_of

MAX_LOSS = 0.01
CALIBRATION_PHOTOS = 64
_TIMED_PHOTOS = 8
# Heads stay in float32: their logits and box distances share tensors, which one 8-bit scale serves badly.
_TRUNK = re.compile("/(backbone|neck)/")
_OPERATORS = ["Conv", "Relu", "Clip", "Add", "MaxPool", "Resize"]


@dataclass(frozen=True)
class Int8Data:
    train: Sequence[Sample]
    val: Sequence[Sample]


def inputs_seen(models: list[Opened], index: int, samples: Sequence[Sample]) -> Iterator[np.ndarray]:
    """What the network at `index` is given for these photos. A stem model gets the regions of trusses."""
    card, recorder = models[index][0], Recorder(models[index][1])
    predictor = predictor_of([*models[:index], (card, recorder)])
    seen = 0
    for sample in samples:
        predictor.find_in_sample(sample)
        for batch, _ in recorder.take():
            seen += 1
            yield batch
    if not seen:
        raise InputError(
            f"The training photos give the {card.job} model nothing to calibrate on. Add others."
        )


def quantise(path: Path, batches: Iterable[np.ndarray]) -> None:
    """Replace the graph at `path`, with ranges that fit `batches`."""
    import onnx
    from onnxruntime import quantization

    graph = onnx.load(path).graph
    trunk = [node.name for node in graph.node if _TRUNK.search(node.name) and node.op_type in _OPERATORS]
    if not any(node.op_type == "Conv" and node.name in trunk for node in graph.node):
        raise InputError("This model's backbone has no convolutions to quantise. Leave out --int8.")
    feeds = ({"input": batch} for batch in batches)
    with atomic_file(path) as scratch, quiet():
        quantization.quantize_static(
            path,
            scratch,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=_OPERATORS,
            nodes_to_quantize=trunk,
            per_channel=True,
            # On x86 without VNNI, sums of products with 8-bit weights saturate.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            # The mean of the photos' extremes, so that one glint does not coarsen every step.
            extra_options={"CalibMovingAverage": True},
        )


def measure_loss(full: Predictor, quantised: Predictor, data: Int8Data) -> dict[str, Any]:
    """Both models' main metric on `val`, at the stored threshold. Raises if int8 loses more than a point."""
    metric = full.job.main_metric()
    before, after = (
        model.job.evaluate(data.val, predict_samples(model, data.val))[metric] for model in (full, quantised)
    )
    if before <= MAX_LOSS:
        raise InputError(
            f"The model's {metric} on val is {100 * before:.1f}%, so what int8 loses cannot be measured. "
            "Name the data that it was trained for, or train it for longer."
        )
    if not after >= before - MAX_LOSS - 1e-9:
        raise InputError(
            f"int8 is refused: it takes {metric} on val ({len(data.val)} photos) from {100 * before:.1f}% to "
            f"{100 * after:.1f}%, and may lose {100 * MAX_LOSS:g} point. Export without --int8."
        )
    captures = [sample.capture(full.card.preparation) for sample in evenly(data.val, _TIMED_PHOTOS)]
    before_ms, after_ms = (
        round(float(np.median(stage_times(model, captures, len(captures))["network"])), 1)
        for model in (full, quantised)
    )
    return {
        "metric": metric,
        "float32": before,
        "int8": after,
        "network_ms": {"float32": before_ms, "int8": after_ms},
        "train_photos": len(data.train),
        "val_photos": len(data.val),
    }
