"""Tells where inputs could not have shown a fault, since an output is NaN, empty or constant."""

from collections.abc import Collection
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto

from .._formats.tensor import Tensor, part, pieces
from .._model import flow, graph
from .._model.edit import editable
from .._model.inputs.arrays import owner_of
from .._model.value_sizes import inferred_shapes
from .expectation import Values

NAN, EMPTY, CONSTANT = "NaN or Inf throughout", "empty", "constant"
_MOST_NANS = 0.9


def blankness(tensor: Tensor) -> str:
    """Say in which way a tensor holds no information, if it holds none."""
    if not tensor.size:
        return EMPTY
    first, nans, has_number, varies = part(tensor, 0, 1)[0], 0, False, tensor.size == 1
    for (piece,) in pieces(tensor):
        is_float = piece.dtype.kind == "f"
        nans += int(np.count_nonzero(np.isnan(piece))) if is_float else 0
        has_number |= not is_float or bool(np.isfinite(piece).any())
        varies |= bool((piece != first).any())
        if varies and has_number and not nans:
            return ""
    if not has_number or nans > _MOST_NANS * tensor.size:
        return NAN
    return "" if varies else CONSTANT


def blank_outputs(model: ModelProto, inputs: Values, outputs: Values) -> dict[str, str]:
    """Return the outputs that earn nothing on these inputs, each with its blankness.

    An output that no input can change is as it should be. So is a constant label, or an output
    that is empty by its shapes, beside others that vary.
    """
    blank = _blank_in_every_set(outputs)
    if not blank:
        return {}
    body = editable(model).graph
    empty = {name for name, shape in inferred_shapes(model).items() if 0 in shape}
    fed = {owner_of(value.name) for value in inputs} | {value.name for value in inputs}
    varied = fed - _blank_in_every_set(inputs).keys()
    from_inputs, from_varied = (_reached(body, each, empty) for each in (fed, varied))
    by_count = flow.sized_by_data(body.node, from_inputs.__contains__, True)
    tensors = {value.name: tensor for value, tensor in outputs.items()}
    computed = [name for name in tensors if {name, owner_of(name)} & from_inputs]
    telling = [name for name in computed if name not in blank and tensors[name].size > 1]

    def is_lost(name: str) -> bool:
        if blank[name] == NAN or not telling:
            return True
        if blank[name] == EMPTY:
            return name in by_count
        return tensors[name].dtype.kind == "f" and name in from_varied

    return {name: blank[name] for name in computed if name in blank and is_lost(name)}


def _blank_in_every_set(values: Values) -> dict[str, str]:
    found, varied = dict[str, str](), set[str]()
    firsts: dict[str, Any] = {}
    for value, tensor in values.items():
        if value.name in varied:
            continue
        kind = blankness(tensor)
        first = part(tensor, 0, 1)[0] if kind == CONSTANT else None
        if not kind or (first is not None and firsts.setdefault(value.name, first) != first):
            varied.add(value.name)
        found.setdefault(value.name, kind)
    return {name: kind for name, kind in found.items() if name not in varied}


def _reached(body: GraphProto, sources: Collection[str], empty: Collection[str]) -> set[str]:
    """Return the values that the contents of `sources` can change."""
    found = {*sources}.difference(empty)
    for node in body.node:
        if node.op_type not in ("Shape", "Size") and not found.isdisjoint(graph.reads(node)):
            found.update(name for name in node.output if name not in empty)
    return found
