"""Refuses a file that is not an ONNX model, or is a model that can't be run."""

import graphlib
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from .._util import InputError, limits
from .._util.impostors import impostor, other_model_format
from . import graph
from .light import load_light

_TOO_DEEP = f"has subgraphs nested over {limits.NESTING} deep.\nFlatten or simplify the model."


def checked_graph(path: Path) -> onnx.ModelProto:
    """Check the model file, and return the model without its large tensors."""
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.\nGive the path of an .onnx file.")
    try:
        if found := impostor(path) or other_model_format(path):
            raise InputError(f"{path} is not an ONNX model: it is {found[0]}.\n{found[1]}")
        limits.require_within(path, limits.MODEL_FILE, "Save it with external weights.")
        proto = load_light(path)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.\nCheck permissions.") from None
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise InputError(f"{path} {_TOO_DEEP}") from None
        proto = onnx.ModelProto()
    if not (proto.ir_version and proto.opset_import and proto.graph.output):
        raise InputError(
            f"{path} is corrupt, cut short or not an ONNX model.\nExport or download it again."
        )
    if len(proto.graph.node) > limits.NODES:
        raise InputError(f"{path} has over {limits.NODES} nodes.\nGive a smaller model.")
    if graph.nesting_depth(proto.graph.node) > limits.NESTING:
        raise InputError(f"{path} {_TOO_DEEP}")
    if any(isinstance(name, bytes) for name in _names(proto)):  # Protobuf gives bad UTF-8 as bytes.
        raise InputError(f"{path} is corrupt: a name in it is not UTF-8.\nExport it again.")
    _require_connected(path, graph.with_text_names(proto).graph)
    try:
        if graph.inlined_size(proto) > limits.INLINED:
            advice = "Export it without functions."
            raise InputError(f"{path} calls functions of over {limits.INLINED} nodes.\n{advice}")
    except graphlib.CycleError:
        raise InputError(f"{path} is corrupt: a function calls itself.\nExport it again.") from None
    return proto


def _names(proto: onnx.ModelProto) -> Iterator[object]:
    """Yield the names in the model that are shown to the user or passed to onnxruntime."""
    yield proto.graph.name
    yield from (opset.domain for opset in proto.opset_import)
    yield from (node.op_type for node in graph.all_nodes(proto))
    yield from (entry.value for t in graph.all_tensors(proto) for entry in t.external_data)
    for value in (*proto.graph.input, *proto.graph.output):
        yield value.name
        yield from (dim.dim_param for dim in value.type.tensor_type.shape.dim)


def _require_connected(path: Path, body: onnx.GraphProto) -> None:
    """Refuse undefined values. onnx's own checker also refuses models that onnxruntime runs."""
    defined = {*graph.given_to(body), *(tensor.values.name for tensor in body.sparse_initializer)}
    defined |= {"", *(name for node in body.node for name in node.output)}
    used = [name for node in body.node for name in node.input] + [v.name for v in body.output]
    if lost := next((name for name in used if name not in defined), None):
        raise InputError(f"{path} is corrupt: the value {lost!r} is undefined.\nExport it again.")
