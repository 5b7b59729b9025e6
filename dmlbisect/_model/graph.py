"""Walks over an ONNX model, its subgraphs and its functions."""

import graphlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from numpy.typing import NDArray
from onnx.external_data_helper import uses_external_data

WITH_SUBGRAPHS = ("If", "Loop", "Scan", "SequenceMap")
_PLAIN_ATTRIBUTES = {onnx.AttributeProto.INT, onnx.AttributeProto.INTS, onnx.AttributeProto.FLOAT}
SAME_VALUES = {"Cast", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from nested(model.graph.node)
    for function in model.functions:
        yield from nested(function.node)


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        if may_have_subgraphs(node):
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
        if attributes := node.attribute:
            for graph in subgraphs(node):
                yield from _initializers(graph)
            yield from _held_by(attributes)


def _initializers(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)


def _held_by(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in attributes:
        if attribute.type in _PLAIN_ATTRIBUTES:
            continue
        yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
        if attribute.HasField("sparse_tensor"):
            yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)


def nesting_depth(nodes: Iterable[onnx.NodeProto]) -> int:
    bodies = (body for node in filter(may_have_subgraphs, nodes) for body in subgraphs(node))
    return max((1 + nesting_depth(body.node) for body in bodies), default=0)


def table_sizes(graph: onnx.GraphProto) -> dict[str, int]:
    """Return the number of rows in the weight table that each input indexes, by input name."""
    tables = {tensor.name: tensor.dims for tensor in graph.initializer}
    source = {value.name: value.name for value in graph.input}
    found: dict[str, int] = {}
    for node in graph.node:
        first, second = (*node.input, "", "")[:2]
        if node.op_type in SAME_VALUES and first in source and node.output:
            source[node.output[0]] = source[first]
        elif node.op_type == "Gather" and tables.get(first) and second in source:
            axis = next((a.i for a in node.attribute if a.name == "axis"), 0)
            rows = tables[first][axis % len(tables[first])]
            found[source[second]] = min(rows, found.get(source[second], rows))
    return found


def upstream(graph: onnx.GraphProto, value: str) -> Iterator[onnx.NodeProto]:
    """Yield the nodes that `value` is computed from, nearest first."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    wanted, seen = [value], set()
    for name in wanted:
        if (index := makers.get(name)) is not None and index not in seen:
            seen.add(index)
            for node in nested([graph.node[index]]):
                yield node
                wanted += node.input


def nearest(body: onnx.GraphProto, matches: Callable[[onnx.NodeProto], bool]) -> dict[str, str]:
    """Return the label of the nearest matching node that each output depends on, if any."""
    if not any(map(matches, nested(body.node))):
        return {}
    found = {v.name: next(filter(matches, upstream(body, v.name)), None) for v in body.output}
    return {name: label(node) for name, node in found.items() if node}


def given_to(body: onnx.GraphProto) -> list[str]:
    """Return the names of a graph's inputs and initializers."""
    return [value.name for value in body.input] + [tensor.name for tensor in body.initializer]


def messages(root: Message) -> Iterator[Message]:
    """Yield `root` and every message in it. The caller may change each message as it comes."""
    pending = [root]
    while pending:
        yield (message := pending.pop())
        for field, value in message.ListFields():
            if field.message_type:
                pending += [value] if isinstance(value, Message) else value


def with_text_names(model: onnx.ModelProto) -> onnx.ModelProto:
    """Escape, in place, each name or comment that is not UTF-8, which protobuf gives as bytes."""
    texts = (text for n in all_nodes(model) for text in (n.name, n.doc_string, *n.input, *n.output))
    for message in messages(model) if bytes in map(type, texts) else ():
        for field, value in message.ListFields():
            if field.type == field.TYPE_STRING and isinstance(value, bytes):
                setattr(message, field.name, _escaped(value))
            elif field.type == field.TYPE_STRING and not isinstance(value, str):
                value[:] = [_escaped(each) if isinstance(each, bytes) else each for each in value]
    return model


def _escaped(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def inlined_size(model: onnx.ModelProto) -> int:
    """Count the nodes that calls of the model's functions stand for. Raise if one calls itself."""
    bodies = {(f.domain, f.name, f.overload): f.node for f in model.functions}

    def calls(nodes: Iterable[onnx.NodeProto]) -> list[tuple[str, str, str]]:
        return [key for n in nested(nodes) if (key := (n.domain, n.op_type, n.overload)) in bodies]

    needs, sizes = {key: calls(body) for key, body in bodies.items()}, dict[object, int]()
    for key in graphlib.TopologicalSorter(needs).static_order():
        sizes[key] = len([*nested(bodies[key])]) + sum(sizes[each] for each in needs[key])
    return sum(sizes[key] for key in calls(model.graph.node)) if bodies else 0


def may_have_subgraphs(node: onnx.NodeProto) -> bool:
    return node.op_type in WITH_SUBGRAPHS or bool(node.domain)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    if may_have_subgraphs(node):
        for attribute in node.attribute:
            yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def reads(node: onnx.NodeProto) -> list[str]:
    """Return the node's inputs, and the outer values that its subgraphs use."""
    if not may_have_subgraphs(node):
        return [*dict.fromkeys(filter(None, node.input))]
    bodies = [body for each in nested([node]) for body in subgraphs(each)]
    inner = {name for body in bodies for name in given_to(body)}
    inner |= {name for body in bodies for each in body.node for name in each.output}
    names = [name for each in nested([node]) for name in each.input]
    names += [value.name for body in bodies for value in body.output]
    return [name for name in dict.fromkeys(names) if name and name not in inner]


def in_order(nodes: Sequence[onnx.NodeProto]) -> list[int]:
    """Return the positions of `nodes` in topological order."""
    makers = {name: position for position, node in enumerate(nodes) for name in node.output}
    needs = {n: [makers[r] for r in reads(node) if r in makers] for n, node in enumerate(nodes)}
    if all(other < position for position, others in needs.items() for other in others):
        return list(needs)
    return list(graphlib.TopologicalSorter(needs).static_order())


def is_sorted(body: onnx.GraphProto) -> bool:
    """Tell whether each node's inputs come before it. What subgraphs read is not looked at."""
    known = {"", *given_to(body)}
    for node in body.node:
        if not known.issuperset(node.input):
            return False
        known.update(node.output)
    return True


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    for each in node.attribute:
        if each.name == name:
            return onnx.helper.get_attribute_value(each)
    return default


def is_standard(item: onnx.NodeProto | onnx.OperatorSetIdProto) -> bool:
    return item.domain in ("", "ai.onnx")


def opset_of(model: onnx.ModelProto) -> int:
    return max((opset.version for opset in model.opset_import if is_standard(opset)), default=0)


def label(node: onnx.NodeProto) -> str:
    """Name a node for a message, by its first output if it has no name of its own."""
    return f"{node.op_type} node {node.name or ''.join(node.output[:1])!r}"


def constant_of(node: onnx.NodeProto) -> onnx.TensorProto | None:
    """Return the tensor of a Constant node, named after the node's output."""
    if node.op_type != "Constant" or not is_standard(node) or not node.attribute:
        return None
    value, tensor = onnx.helper.get_attribute_value(node.attribute[0]), onnx.TensorProto()
    if (kind := node.attribute[0].name) == "value":
        tensor.CopyFrom(value)
    elif kind.startswith(("value_int", "value_float")):
        tensor = onnx.numpy_helper.from_array(np.array(value, "int64" if "int" in kind else "f"))
    else:
        return None
    tensor.name = node.output[0]
    return tensor


def small_constants(model: onnx.ModelProto) -> dict[str, NDArray[Any]]:
    """Return the values of the constants that the graph itself holds, by name."""
    nodes = list(nested(model.graph.node))
    bodies = [model.graph, *(body for node in nodes for body in subgraphs(node))]
    tensors = [*(t for body in bodies for t in body.initializer), *map(constant_of, nodes)]
    held = (tensor for tensor in tensors if tensor is not None and not uses_external_data(tensor))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in held}
