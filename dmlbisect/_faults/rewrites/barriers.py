"""Breaks up a fusion with nodes that change no value and that no optimiser removes."""

from functools import partial

from ..._model.types import FLOATS
from ..nodes import Builder, NodeProto, Scope, TensorProto, require
from ..rule import Rewrite

_SIGNED = (*FLOATS, TensorProto.INT8, TensorProto.INT32, TensorProto.INT64, TensorProto.UNDEFINED)
NEGATIONS, MAXIMUM = "Neg(Neg(x))", "Max(x, x)"


def before(slot: int, kind: str = NEGATIONS) -> Rewrite:
    where = f"input {slot + 1}" if slot else "the input"
    return Rewrite(f"put {kind} before {where}", partial(_before, slot, kind))


def after(kind: str = NEGATIONS) -> Rewrite:
    return Rewrite(f"put {kind} after the results", partial(_after, kind))


def _before(slot: int, kind: str, node: NodeProto, scope: Scope, new: Builder) -> None:
    require(any(node.input[slot : slot + 1]))
    source = node.input[slot]
    node.input[slot] = _barrier(kind, scope.element_type(source), source, new.name(), new)
    new.add(node)


def _after(kind: str, node: NodeProto, scope: Scope, new: Builder) -> None:
    """Put a barrier after each result that is read. One after another would be a dead branch."""
    read = (name for name in node.output if scope.readers(name) or scope.is_output(name))
    sources = {name: new.name() for name in (read if scope.is_main else node.output) if name}
    node.output[:] = [sources.get(name, name) for name in node.output]
    new.add(node)
    for result, source in sources.items():
        _barrier(kind, scope.element_type(result), source, result, new)


def _barrier(kind: str, element_type: int, source: str, result: str, new: Builder) -> str:
    if kind == MAXIMUM:
        require(element_type not in (TensorProto.BOOL, TensorProto.STRING))
        return new.op("Max", source, source, out=result)
    require(element_type in _SIGNED)
    return new.op("Neg", new.op("Neg", source), out=result)
