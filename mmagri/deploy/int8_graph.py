"""Rewrites an ONNX graph to int8, as the QuantizeLinear and DequantizeLinear pairs that back ends fuse.

ONNX Runtime's own quantiser rounds each weight alone and corrects no bias. The errors then add up to a shift
of every map, which is most of what FieldNet would lose.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper
from scipy.cluster.hierarchy import DisjointSet

from mmagri.errors import InputError
from mmagri.runtime.backends import Backend

_TRUNK = re.compile("/(backbone|neck)/")
_FIELD_HEAD = re.compile("/head/")
"""Its outputs stay in float32, as other heads do whole: one 8-bit scale cannot serve logits and distances."""
_TRANSFORMER = re.compile("/(attn|mlp)/")
_ACTIVATIONS = ("Relu", "Clip")
_KEEP_THE_RANGE = ("MaxPool", "Resize")
_SIGNED_STEPS = 63
"""7 bits: on x86 without VNNI, sums of products with 8-bit weights saturate."""
_FAINTEST_CHANNEL = 0.02
_TINY = 1e-6


def to_int8(graph: bytes, batches: Iterable[np.ndarray]) -> bytes:
    """Return the graph with its trunk in int8, and with ranges that fit the inputs `batches`."""
    model = onnx.load_from_string(graph)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = list(model.graph.node)
    convolutions, linears, maps = _choose(nodes, constants)
    factors = {name for node in nodes if node.name in linears for name in node.input}
    groups = _rescalable_groups(model.graph, convolutions)
    channel_axes = {name: 1 for group in groups for name in group}
    for node in nodes:
        if node.name in convolutions or node.op_type in _KEEP_THE_RANGE:
            channel_axes[node.input[0]] = channel_axes[node.output[0]] = 1
        elif node.name in linears:
            channel_axes[node.input[0]] = -1
    writer = _Writer(constants, _measure(graph, (maps | factors) - set(constants), channel_axes, batches))
    maps &= set(writer.measured)
    for group in groups:
        writer.equalise(group)
    if "input" in maps:
        writer.add_map("input")
    for node in nodes:
        output = node.output[0]
        if node.op_type in _KEEP_THE_RANGE and {node.input[0], output} <= maps:
            writer.measured[output][:2] = writer.measured[node.input[0]][:2]
        if node.name in convolutions:
            writer.convolution(node)
        elif node.name in linears:
            writer.linear(node)
        writer.add(node)
        if output in maps:
            writer.add_map(output)
    used = {name for node in writer.nodes for name in node.input}
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items() if name in used]
    ends = model.graph.input, model.graph.output
    model.graph.CopyFrom(helper.make_graph(writer.nodes, model.graph.name, *ends, tensors))
    return model.SerializeToString()


def _choose(nodes: list[NodeProto], constants: dict[str, np.ndarray]) -> tuple[set[str], ...]:
    """The names of the convolutions and linear layers to quantise, and of the maps.

    Attention's own products stay in float32. In 8 bits they shift the tokens, and with them the scene check.
    """
    readers = defaultdict(list)
    for node in nodes:
        for name in node.input:
            readers[name].append(node)
    convolutions, linears, maps = set(), set(), set()
    for node in nodes:
        has_weights, following = constants.keys() >= {*node.input[1:]}, readers[node.output[0]]
        if node.op_type == "MatMul" and has_weights and _TRANSFORMER.search(node.name):
            linears.add(node.name)
        in_trunk = _TRUNK.search(node.name)
        if in_trunk and node.op_type in ("Conv", "Add", *_KEEP_THE_RANGE):
            is_fused = len(following) == 1 and following[0].op_type in _ACTIVATIONS
            maps.add((following[0] if is_fused else node).output[0])
        is_2d = node.op_type == "Conv" and has_weights and constants[node.input[1]].ndim == 4
        if is_2d and (in_trunk or _FIELD_HEAD.search(node.name)):
            convolutions.add(node.name)
            maps.add(node.input[0])
    if not convolutions:
        raise InputError("This model's backbone has no convolutions to quantise. Leave out --int8.")
    return convolutions, linears, maps


def _rescalable_groups(graph: onnx.GraphProto, convolutions: set[str]) -> set[frozenset[str]]:
    """The sets of maps whose channels can be rescaled together, through the `convolutions` round them."""
    groups = DisjointSet()
    fixed = {item.name for item in (*graph.input, *graph.output, *graph.initializer)}
    for node in graph.node:
        if node.name in convolutions:
            groups.add(node.output[0])
        elif node.op_type in ("Relu", "Add", *_KEEP_THE_RANGE):
            sources = node.input if node.op_type == "Add" else node.input[:1]
            for name in (*node.output, *sources):
                groups.add(name)
                groups.merge(node.output[0], name)
        else:
            fixed.update(node.output, [] if node.op_type == "Shape" else node.input)
    return {frozenset(group) for group in groups.subsets() if fixed.isdisjoint(group)}


def _measure(
    graph: bytes, names: set[str], channel_axes: dict[str, int], batches: Iterable[np.ndarray]
) -> dict[str, np.ndarray]:
    """The least, greatest and mean values, as (3, batches, channels), of the maps and tokens in `names`.

    One whose channel axis is unknown counts as a single channel.
    """
    model = onnx.load_from_string(graph)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    network, measured = Backend("cpu").open(model.SerializeToString()), defaultdict(list)
    for batch in batches:
        for name, values in network(batch).items():
            if name in names and values.dtype == np.float32 and values.ndim > 2:
                planes = np.moveaxis(values, channel_axes[name], 0) if name in channel_axes else values[None]
                axes = tuple(range(1, planes.ndim))
                measured[name].append([planes.min(axes), planes.max(axes), planes.mean(axes)])
    return {name: np.stack(rows, axis=1) for name, rows in measured.items()}


def round_kernels(weights: np.ndarray) -> np.ndarray:
    """Round (..., taps) so that each kernel also keeps its sum, since neighbouring pixels are much alike.

    >>> round_kernels(np.array([0.4, 0.3, 1.2]))
    array([1., 0., 1.])
    """
    floor = np.floor(weights)
    rest = weights - floor
    rank = np.argsort(np.argsort(-rest))
    return floor + (rank < rest.sum(axis=-1, keepdims=True).round())


class _Writer:
    """Collects the new graph's nodes, and adds to its `constants`. Each layer's method rewires its inputs."""

    def __init__(self, constants: dict[str, np.ndarray], measured: dict[str, np.ndarray]) -> None:
        self.constants, self.measured = constants, measured
        self.nodes: list[NodeProto] = []
        self._rounded_maps: dict[str, str] = {}
        self._gains: dict[str, np.ndarray] = {}

    def equalise(self, group: frozenset[str]) -> None:
        """Amplify the faint channels of these maps half-way, since one scale serves them all."""
        if names := group & self.measured.keys():
            peaks = np.max([np.abs(self.measured[name]).max(axis=(0, 1)) for name in names], axis=0)
            gains = (peaks / (peaks.max() + _TINY)).clip(min=_FAINTEST_CHANNEL) ** -0.5
            self._gains.update(dict.fromkeys(group, gains))
            self.measured.update({name: self.measured[name] * gains for name in names})

    def add(self, node: NodeProto) -> None:
        node.input[:] = [self._rounded_maps.get(name, name) for name in node.input]
        self.nodes.append(node)

    def add_map(self, name: str) -> None:
        self._rounded_maps[name] = self._rounded(name, *_unsigned_grid(self.measured[name]))

    def convolution(self, node: NodeProto) -> None:
        measured, weights = self.measured[node.input[0]], self.constants[node.input[1]]
        bias = self.constants[node.input[2]] if node.input[2:] else np.zeros(len(weights), np.float32)
        # (outputs, inputs): the channel that each kernel reads, in a grouped convolution too.
        read = np.arange(measured.shape[2]).reshape(-1, weights.shape[1])
        read = read.repeat(len(weights) // len(read), axis=0)
        input_gains = self._gains.get(node.input[0], np.ones(measured.shape[2], np.float32))
        output_gains = self._gains.get(node.output[0], np.ones_like(bias))
        kernels = weights.reshape(*read.shape, -1) * (output_gains[:, None] / input_gains[read])[..., None]
        bias, (input_scale, _) = bias * output_gains, _unsigned_grid(measured)

        # A dead channel's scale must still let its bias fit in 32 bits.
        least_scale = np.abs(bias) / input_scale / 2**30 + _TINY**2
        scale = np.maximum(np.abs(kernels).max(axis=(1, 2)) / _SIGNED_STEPS, least_scale)
        steps = round_kernels(kernels / scale[:, None, None])
        errors = (kernels - steps * scale[:, None, None]).sum(axis=2)
        bias += (errors * measured[2].mean(axis=0)[read]).sum(axis=1)
        node.input[1:] = (
            self._stored(steps.reshape(weights.shape).astype(np.int8), scale, axis=0),
            self._stored(
                (bias / (scale * input_scale)).round().astype(np.int32), scale * input_scale, axis=0
            ),
        )

    def linear(self, node: NodeProto) -> None:
        """A few channels of the tokens are huge, so the weights take half of that, as in SmoothQuant."""
        measured, weights = self.measured[node.input[0]], self.constants[node.input[1]]
        gains = np.sqrt((np.abs(weights).max(axis=1) + _TINY) / (np.abs(measured).max(axis=(0, 1)) + _TINY))
        weights = weights / gains[:, None]
        scale = np.abs(weights).max(axis=0).clip(min=_TINY) / _SIGNED_STEPS
        node.input[:] = (
            self._rounded(self._node("Mul", node.input[0], gains), *_unsigned_grid(measured * gains)),
            self._stored((weights / scale).round().astype(np.int8), scale, axis=1),
        )

    def _rounded(self, name: str, scale: np.floating, zero: np.integer) -> str:
        return self._node("DequantizeLinear", self._node("QuantizeLinear", name, scale, zero), scale, zero)

    def _stored(self, steps: np.ndarray, scale: np.ndarray, axis: int) -> str:
        return self._node("DequantizeLinear", steps, scale, np.zeros(len(scale), steps.dtype), axis=axis)

    def _node(self, operator: str, *inputs: str | np.ndarray | np.number, axis: int | None = None) -> str:
        """Add a node whose inputs are names or constants, and return its output's name."""
        output, names = f"int8/{len(self.nodes)}", []
        for index, given in enumerate(inputs):
            if not isinstance(given, str):
                self.constants[f"{output}.{index}"], given = np.asarray(given), f"{output}.{index}"
            names.append(given)
        self.nodes.append(helper.make_node(operator, names, [output], output, axis=axis))
        return output


def _unsigned_grid(measured: np.ndarray) -> tuple[np.float32, np.uint8]:
    """The scale and zero point, for the mean of the photos' extremes, which one glint cannot stretch."""
    least, greatest = min(measured[0].min(axis=1).mean(), 0), max(measured[1].max(axis=1).mean(), _TINY)
    scale = np.float32((greatest - least) / 255)
    return scale, np.uint8(round(-least / scale))
