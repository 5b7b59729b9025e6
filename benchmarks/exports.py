"""Exports the architectures in fp32, fp16 and 8 bits.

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
from onnxruntime import quantization

from dmlbisect._model.inputs.arrays import Arrays

from . import CACHE
from .architectures import Built

_FOLDER = CACHE / "architectures"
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
