"""A real bundle that needs no training: one convolution, which gives each pixel its nearest paint."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from mmagri.runtime.bundle import NETWORK_FILE, seal_bundle
from tests.streams import LATERAL, STEM, painted_model


def write_painted_bundle(folder):
    paints = np.array([(212, 212, 212), STEM, LATERAL], np.float32)
    # Minus the squared distance to each paint, without the term that all three share.
    weights, biases = 2 * paints[..., None, None] / 100, -(paints**2).sum(axis=1) / 100
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["input", "weights", "biases"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["probabilities"], axis=1),
        ],
        "painted",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, "height", "width"])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [1, 3, "height", "width"])],
        [numpy_helper.from_array(weights, "weights"), numpy_helper.from_array(biases, "biases")],
    )
    folder.mkdir()
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, str(folder / NETWORK_FILE))
    seal_bundle(folder, painted_model()[0])
    return folder
