"""Walks over an ONNX model, its subgraphs and its functions."""

from collections.abc import Iterable, Iterator

import onnx
from google.protobuf.message import Message

_SAME_VALUES = {"Cast", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from nested(model.graph.node)
    for function in model.functions:
        yield from nested(function.node)


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nested(graph.node)


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from _initializers(model.graph)
    yield from tensors_in(model.graph.node)
    for function in model.functions:
        yield from tensors_in(function.node)
        yield from _held_by(function.attribute_proto)


def tensors_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nested(nodes):
        for graph in subgraphs(node):
            yield from _initializers(graph)
        yield from _held_by(node.attribute)


def _initializers(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)


def _held_by(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in attributes:
        yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
        if attribute.HasField("sparse_tensor"):
            yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)


def depth_of(nodes: Iterable[onnx.NodeProto]) -> int:
    """How deeply subgraphs are nested."""
    return max((1 + depth_of(graph.node) for n in nodes for graph in subgraphs(n)), default=0)


def table_sizes(graph: onnx.GraphProto) -> dict[str, int]:
    """For each input that looks rows up in a table of weights, the number of rows."""
    tables = {tensor.name: tensor.dims for tensor in graph.initializer}
    source = {value.name: value.name for value in graph.input}
    found: dict[str, int] = {}
    for node in graph.node:
        first, second = (*node.input, "", "")[:2]
        if node.op_type in _SAME_VALUES and first in source and node.output:
            source[node.output[0]] = source[first]
        elif node.op_type == "Gather" and tables.get(first) and second in source:
            axis = next((a.i for a in node.attribute if a.name == "axis"), 0)
            rows = tables[first][axis % len(tables[first])]
            found[source[second]] = min(rows, found.get(source[second], rows))
    return found


def upstream(graph: onnx.GraphProto, value: str) -> Iterator[onnx.NodeProto]:
    """The nodes that `value` is computed from, nearest first."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    wanted, seen = [value], set()
    for name in wanted:
        if (index := makers.get(name)) is not None and index not in seen:
            seen.add(index)
            for node in nested([graph.node[index]]):
                yield node
                wanted += node.input


def given_to(body: onnx.GraphProto) -> list[str]:
    """The names of its inputs and initializers."""
    return [value.name for value in body.input] + [tensor.name for tensor in body.initializer]


def messages(root: Message) -> Iterator[Message]:
    """`root` and every message in it. Each may be changed when it is yielded."""
    pending = [root]
    while pending:
        yield (message := pending.pop())
        for field, value in message.ListFields():
            if field.message_type:
                pending += [value] if isinstance(value, Message) else value


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs
