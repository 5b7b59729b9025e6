"""Exports the architectures in fp32, fp16 and 8 bits, and plants the real gate inside them.

The exports are kept in the cache, since making them takes longer than judging them.
"""

import logging
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime import quantization

from dmlbisect._model.inputs.arrays import Arrays

from . import CACHE
from .architectures import Built

_FOLDER = CACHE / "architectures"
_WEIGHTED = ("Conv", "MatMul", "Gemm")
PRECISIONS = ("fp32", "fp16", "8-bit")


@dataclass(frozen=True)
class Export:
    name: str
    precision: str
    model: Path
    feed: Arrays


def exports(build: Callable[[], Built], seed: int = 0) -> Iterator[Export]:
    for precision in PRECISIONS:
        path = _FOLDER / f"{build.__name__}{seed or ''}-{precision}.onnx"
        if not path.with_suffix(".npz").exists():
            _FOLDER.mkdir(parents=True, exist_ok=True)
            logging.disable(logging.WARNING)
            torch.manual_seed(seed)
            with warnings.catch_warnings(), torch.no_grad():
                warnings.simplefilter("ignore")
                feed = _quantise(path) if precision == "8-bit" else _export(build, path, precision)
            np.savez(path.with_suffix(".npz"), **feed)
        yield Export(path.stem, precision, path, dict(np.load(path.with_suffix(".npz"))))


def _export(build: Callable[[], Built], path: Path, precision: str) -> dict[str, Any]:
    """Use PyTorch's default exporter, and drop the two idle attributes on which DirectML raises."""
    network, inputs = build()
    if precision == "fp16":
        network = network.half()
        inputs = tuple(x.half() if x.is_floating_point() else x for x in inputs)
    names = [f"x{number}" for number in range(len(inputs))]
    model = torch.onnx.export(network.eval(), inputs, input_names=names, verbose=False).model_proto
    for node in model.graph.node:
        for attribute in list(node.attribute):
            no_padding = attribute.name == "output_padding" and not any(attribute.ints)
            if attribute.name == "allowzero" or no_padding:
                node.attribute.remove(attribute)
    onnx.save(model, path)
    return {name: x.numpy() for name, x in zip(names, inputs, strict=True)}


def _quantise(path: Path) -> dict[str, Any]:
    """Quantise convolutional networks statically and the others dynamically, as is usual."""
    source = path.with_name(path.name.replace("8-bit", "fp32"))
    model, feed = onnx.load(source), dict(np.load(source.with_suffix(".npz")))
    del model.graph.value_info[:]
    if any(node.op_type == "MatMul" for node in model.graph.node):
        quantization.quantize_dynamic(model, path, op_types_to_quantize=["MatMul"])
        return feed

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Any] | None:
            return next(feeds, None)

    feeds = iter([feed])
    quantization.quantize_static(
        model,
        path,
        Calibration(),
        op_types_to_quantize=["Conv"],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    model = onnx.load(path)
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"  # the quantiser can give two nodes one name
    onnx.save(model, path)
    return feed


def with_gate(path: Path, depth: float, *, cured: bool) -> onnx.ModelProto:
    """Add a gated unit to an eighth of the channels of one activation, at `depth` from 0 to 1.

    DirectML gets Split, Sigmoid, Mul wrong from 1.13.1 on. The `cured` model computes the same
    with two negations after the Split, which DirectML gets right.
    """
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    body = model.graph
    types = {value.name: value.type.tensor_type for value in body.value_info}
    activations = {value.name for value in body.input}
    places = []
    for position, node in enumerate(body.node):
        if activations.intersection(node.input):
            activations.update(node.output)
            kind = types.get(node.input[0])
            reads_floats = node.op_type in (*_WEIGHTED, "DynamicQuantizeLinear")
            if (
                reads_floats
                and kind
                and len(kind.shape.dim) > 2
                and kind.shape.dim[1].dim_value > 3
            ):
                places.append(position)
    at = places[round(depth * (len(places) - 1))]
    x, kind = body.node[at].input[0], types[body.node[at].input[0]]
    channels, dtype = kind.shape.dim[1].dim_value, helper.tensor_dtype_to_np_dtype(kind.elem_type)
    chosen = (np.arange(channels) % 8 == 1).reshape(-1, *[1] * (len(kind.shape.dim) - 2))
    body.initializer.append(numpy_helper.from_array(chosen.astype(dtype), "gate/chosen"))
    body.node[at].input[0] = "gate/y"
    barrier = [("Neg", ["gate/switch"], ["gate/minus"]), ("Neg", ["gate/minus"], ["gate/plus"])]
    steps = [
        ("Tanh", [x], ["gate/bounded"]),
        ("Concat", [x, "gate/bounded"], ["gate/joined"]),
        ("Add", ["gate/joined", "gate/joined"], ["gate/both"]),
        ("Split", ["gate/both"], ["gate/value", "gate/switch"]),
        *barrier * cured,
        ("Sigmoid", ["gate/plus" if cured else "gate/switch"], ["gate/opening"]),
        ("Mul", ["gate/value", "gate/opening"], ["gate/gated"]),
        ("Mul", ["gate/gated", "gate/chosen"], ["gate/part"]),
        ("Add", [x, "gate/part"], ["gate/y"]),
    ]
    attributes: dict[str, Any] = {"Concat": {"axis": 1}, "Split": {"axis": 1, "num_outputs": 2}}
    for op, inputs, outputs in reversed(steps):
        node = helper.make_node(op, inputs, outputs, outputs[0], **attributes.get(op, {}))
        body.node.insert(at, node)
    return model
