"""Walks over an ONNX model, its subgraphs and its functions."""

from collections.abc import Iterable, Iterator

import onnx
from google.protobuf.message import Message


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
    yield from model.graph.initializer
    yield from tensors_in(model.graph.node)
    for function in model.functions:
        yield from tensors_in(function.node)


def tensors_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nested(nodes):
        for graph in subgraphs(node):
            yield from graph.initializer
        for attribute in node.attribute:
            yield from [attribute.t] if attribute.HasField("t") else attribute.tensors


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
