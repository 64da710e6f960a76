"""MTCNN's three networks as ONNX graphs, with the weights that facenet-pytorch installs."""

import pickle
from collections import OrderedDict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from fasbook._utils.onnx_runtime import create_session

# For each network, the kernel size of the max pooling after each convolution, or 0 for none.
_POOL_SIZES = {"pnet": (2, 0, 0), "rnet": (3, 3, 0), "onet": (3, 3, 2, 0)}


class _CheckpointUnpickler(pickle.Unpickler):
    """Reads each tensor of a checkpoint as (storage key, offset, shape, strides)."""

    def find_class(self, module: str, name: str) -> Any:
        return {
            "OrderedDict": OrderedDict,
            "FloatStorage": None,
            "_rebuild_tensor_v2": lambda *arguments: arguments[:4],
        }[name]

    def persistent_load(self, pid: tuple) -> str:
        return pid[2]


def _read_weights(name: str) -> dict[str, np.ndarray]:
    """Read a state dict without torch. The file is five pickles, then length-prefixed storages."""
    package: Any = find_spec("facenet_pytorch")  # importing it would import torch
    with (Path(package.origin).parent / "data" / f"{name}.pt").open("rb") as file:
        *_, tensors, keys = (_CheckpointUnpickler(file).load() for _ in range(5))
        storages = {key: np.fromfile(file, "<f4", np.fromfile(file, "<i8", 1)[0]) for key in keys}
    return {
        parameter: np.lib.stride_tricks.as_strided(
            storages[key][offset:], shape, [4 * stride for stride in strides]
        ).copy()
        for parameter, (key, offset, shape, strides) in tensors.items()
    }


def _pad_channels(array: np.ndarray) -> np.ndarray:
    """Zero-pad the feature channels of a kernel or vector to a multiple of the AVX2 block size."""
    widths = [(0, -size % 8 if size > 3 else 0) for size in array.shape]
    return np.pad(array, widths)


@cache
def load_network(name: str) -> Any:
    """Return the ONNX Runtime session of ``"pnet"``, ``"rnet"`` or ``"onet"``.

    Its input ``x0`` is float32 of shape (n, 3, height, width) in [-1, 1]. Its output has shape
    (n, 6, rows, columns): the logits of background and face, then the four edge offsets.
    """
    from onnx import TensorProto, helper, numpy_helper

    weights = _read_weights(name)
    nodes: list[Any] = []
    initializers: list[Any] = []

    def add_node(operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        output = f"x{len(nodes) + 1}"
        names = [x if isinstance(x, str) else f"{output}_{i}" for i, x in enumerate(inputs)]
        for value, input_name in zip(inputs, names, strict=True):
            if not isinstance(value, str):
                initializers.append(numpy_helper.from_array(value, input_name))
        nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_layer(x: str, kernel: np.ndarray, bias: np.ndarray, slopes: np.ndarray) -> str:
        # PReLU(x) = a x + (1 - a) ReLU(x). ONNX Runtime vectorizes these operators in its blocked
        # layout, and not PRelu, which took half of the time.
        x = add_node("Conv", x, _pad_channels(kernel), _pad_channels(bias))
        slopes = _pad_channels(slopes).reshape(-1, 1, 1, 1)
        linear = add_node("Conv", x, slopes, group=len(slopes))
        rectified = add_node("Conv", add_node("Relu", x), 1 - slopes, group=len(slopes))
        return add_node("Add", linear, rectified)

    x, layer = "x0", 0
    for layer, pool_size in enumerate(_POOL_SIZES[name], 1):
        kernel, bias = weights[f"conv{layer}.weight"], weights[f"conv{layer}.bias"]
        x = add_layer(x, kernel, bias, weights[f"prelu{layer}.weight"])
        if pool_size:
            x = add_node("MaxPool", x, kernel_shape=[pool_size] * 2, strides=[2, 2], ceil_mode=1)
    if name != "pnet":  # a dense layer over (width, height, channel) is a 3 × 3 convolution
        layer += 1
        kernel, bias = weights[f"dense{layer}.weight"], weights[f"dense{layer}.bias"]
        kernel = kernel.reshape(len(kernel), 3, 3, -1).transpose(0, 3, 2, 1)
        x = add_layer(x, kernel, bias, weights[f"prelu{layer}.weight"])
    head = f"{'conv' if name == 'pnet' else 'dense'}{layer + 1}"
    kernel, bias = (
        np.concatenate([weights[f"{head}_{branch}.{part}"] for branch in (1, 2)])
        for part in ("weight", "bias")
    )
    x = add_node("Conv", x, kernel.reshape(6, -1, 1, 1), bias)

    inputs = [helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["n", 3, "height", "width"])]
    outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, name, inputs, outputs, initializers)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    return create_session(model.SerializeToString())
