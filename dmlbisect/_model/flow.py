"""Follows what each value of a graph is computed from, and what it is needed for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum

from onnx import NodeProto, TensorProto

from . import graph

_NEVER_FOLDED = (*graph.WITH_SUBGRAPHS, "DequantizeLinear")
# Folding needs a kernel of the CPU, which has one in fp16 for these operators alone.
_MOVING = "Compress Concat Dropout Expand Flatten Identity Reshape Slice Split Squeeze Transpose"
_INDEXING = "Gather GatherElements GatherND Scatter ScatterElements ScatterND Shape Size Unsqueeze"
_COMPUTING = "Cast CastLike Clip LayerNormalization Max Min Mod Round Sign"
_LEAVING_HALF = ("IsInf", "IsNaN", "QuantizeLinear")
_FOLDED_IN_HALF = {*f"{_MOVING} {_INDEXING} {_COMPUTING}".split(), *_LEAVING_HALF}
_COUNTING = ("Compress", "NonMaxSuppression", "NonZero", "Unique")
_RANKED_BY_A_LIST = ("Col2Im", "ConstantOfShape", "Expand", "Reshape", "Squeeze", "Unsqueeze")


class Origin(IntEnum):
    """What a value is computed from."""

    CONSTANT, SHAPE, DATA = range(3)


def origins(nodes: Iterable[NodeProto], constants: Mapping[str, TensorProto]) -> dict[str, Origin]:
    """Return the origin of each result. What onnxruntime can't fold counts as data."""
    found = dict.fromkeys(("", *constants), Origin.CONSTANT)
    halves = {name for name, tensor in constants.items() if tensor.data_type == TensorProto.FLOAT16}
    for node in nodes:
        sources = [found.get(name, Origin.DATA) for name in node.input]
        origin, op = max(sources, default=Origin.CONSTANT), node.op_type
        if op in ("Shape", "Size"):
            origin = min(origin, Origin.SHAPE)
        elif op in _NEVER_FOLDED or op.startswith("Random"):
            origin = Origin.DATA
        elif origin is not Origin.DATA:
            reads_half = bool(halves) and not halves.isdisjoint(node.input)
            if reads_half and op not in _FOLDED_IN_HALF:
                origin = Origin.DATA
            elif _gives_half(node, reads_half):
                halves.update(filter(None, node.output))
        for name in filter(None, node.output):
            found[name] = origin
    return found


def _gives_half(node: NodeProto, reads_half: bool) -> bool:
    if node.op_type == "Cast":
        return bool(graph.attribute(node, "to") == TensorProto.FLOAT16)
    if node.op_type in ("Constant", "ConstantOfShape"):
        return any(each.t.data_type == TensorProto.FLOAT16 for each in node.attribute)
    return reads_half and node.op_type not in _LEAVING_HALF


def sized_by_data(nodes: Iterable[NodeProto], data: Callable[[str], bool], main: bool) -> set[str]:
    """Return the values after a count of data, or a main graph's Slice whose bounds are data."""
    found: set[str] = set()
    for node in nodes:
        counts = node.op_type in _COUNTING and any(map(data, filter(None, node.input)))
        counts |= main and node.op_type == "Slice" and any(map(data, filter(None, node.input[1:])))
        # The rewrite of an attention cuts at its count of keys, which is never 0.
        counts &= "/dml-grouped-attention" not in "".join(node.output[:1])
        if counts or (found and not found.isdisjoint(node.input)):
            found.update(filter(None, node.output))
    return found


def of_varying_rank(
    nodes: Iterable[NodeProto],
    has_rank: Callable[[str], bool],
    has_fixed_length: Callable[[str], bool],
) -> set[str]:
    """Return the values whose rank may differ between runs, given those whose rank is inferred."""
    found: set[str] = set()
    made: set[str] = set()
    for node in nodes:
        op, given = node.op_type, [name for name in node.input if name]
        varies = op in graph.WITH_SUBGRAPHS or "Sequence" in op or op.startswith("Optional")
        varies |= op == "Squeeze" and not (given[1:] or node.attribute)
        if op in _RANKED_BY_A_LIST or op.startswith("Reduce"):
            varies |= not all(
                map(has_fixed_length, given if op == "ConstantOfShape" else given[1:])
            )
        varies |= any(name in found or not (name in made or has_rank(name)) for name in given)
        made.update(node.output)
        found.update(name for name in node.output if varies and name and not has_rank(name))
    return found


def cut_off(
    nodes: Sequence[NodeProto], outputs: Iterable[str], is_data: Callable[[str], bool]
) -> set[str]:
    """Return the results of the nodes that share no computed data with what leads to an output."""
    joined = _needed_for(nodes, {*outputs})
    rest = [node for node in nodes if node.input and joined.isdisjoint(node.output)]
    made = {name for node in nodes if rest for name in node.output}
    for node in rest:
        if any(name in joined and name in made and is_data(name) for name in graph.reads(node)):
            joined.update(filter(None, node.output))
    joined = _needed_for(rest, joined)
    found = {
        name for node in rest if joined.isdisjoint(node.output) for name in node.output if name
    }
    return found if any(map(is_data, found)) else set()


def needed_among(nodes: Sequence[NodeProto], results: Iterable[str]) -> list[NodeProto]:
    wanted = _needed_for(nodes, {*results} - {""})
    return [node for node in nodes if not wanted.isdisjoint(node.output)]


def _needed_for(nodes: Sequence[NodeProto], wanted: set[str]) -> set[str]:
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            wanted.update(graph.reads(node))
    return wanted
