"""Exports a network as its users do, and changes nothing in the file."""

import logging
import warnings
from pathlib import Path

import onnx
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16

from ..architectures import Built
from .networks import Network


def export(network: Network, precision: str, path: Path) -> None:
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    draft, is_half = path.with_suffix(".part"), precision == "fp16"
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        module, inputs = network.build()
        if is_half and not network.is_converted:
            module, inputs = module.half(), tuple(each.half() for each in inputs)
        (_trace if network.is_traced else _export)(network, (module.eval(), inputs), draft)
        if is_half and network.is_converted:
            onnx.save(convert_float_to_float16(onnx.load(draft), keep_io_types=True), draft)
    draft.replace(path)


def _trace(network: Network, built: Built, path: Path) -> None:
    sides = {"x": {2: "height", 3: "width"}} if network.has_free_sides else None
    torch.onnx.export(
        *built,
        path,
        input_names=["x"],
        opset_version=network.opset,
        dynamo=False,
        dynamic_axes=sides,
    )


def _export(network: Network, built: Built, path: Path) -> None:
    sides = ({2: "height", 3: "width"},) if network.has_free_sides else None
    program = torch.onnx.export(
        *built, opset_version=network.opset, dynamic_shapes=sides, verbose=False
    )
    assert program
    onnx.save(program.model_proto, path)
