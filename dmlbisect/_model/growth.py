"""Calls onnx's inference and its inliner, which a tiny graph can make double at every node."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import onnx.inliner
from onnx import ModelProto
from onnx.shape_inference import infer_shapes

from .._util import InputError, limits
from .._util.memory import capped
from . import graph

_MOST_RANKS = 1 << 16


def inferred(model: ModelProto, *, by_values: bool = True) -> ModelProto:
    """Return the model with its shapes, and with fewer or none if they take too much memory."""
    gathers = sum(node.op_type.startswith("Gather") for node in graph.all_nodes(model))
    for data_prop in (
        () if 2**gathers > _MOST_RANKS and _doubles_ranks(model) else (by_values, False)
    ):
        with suppress(MemoryError):
            return _within_limit(partial(infer_shapes, data_prop=data_prop), model)
    return model


def inlined(model: ModelProto) -> ModelProto:
    try:
        return _within_limit(onnx.inliner.inline_local_functions, model)
    except MemoryError:
        advice = "Export it without functions."
        raise InputError(f"The model's functions are too large to inline.\n{advice}") from None


def _doubles_ranks(model: ModelProto) -> bool:
    """Tell whether Gathers add up ranks without end. At its cap, inference would crash on that."""
    weights = {value.name: 1 for value in model.graph.input}
    for node in graph.all_nodes(model):
        given = [weights.get(name, 0) for name in node.input]
        weight = sum(given) if node.op_type in ("Gather", "GatherND") else max(given, default=0)
        weights.update(dict.fromkeys(node.output, 1 if node.op_type == "Reshape" else weight))
    return max(weights.values(), default=0) > _MOST_RANKS


def _within_limit(call: Callable[[ModelProto], ModelProto], model: ModelProto) -> ModelProto:
    with suppress(onnx.defs.SchemaError):  # A thread's first C++ exception needs memory itself.
        onnx.defs.get_schema("")
    with capped(limits.GROWTH + 8 * model.ByteSize() + 10_000 * len(model.graph.node)):
        return call(model)
