"""Tools for the passes that make a changed copy of a model."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, helper, numpy_helper

from . import flow, graph
from .growth import inlined

Rewrite = Callable[[NodeProto], Sequence[NodeProto] | None]


class Builder:
    """Collects new nodes, and gives their results names that start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self._names: Iterator[str] = (f"{prefix}/{number}" for number in itertools.count())
        self._nodes: list[NodeProto] = []
        self.words = ""  # what a rewrite did, if it has several ways

    def name(self) -> str:
        return next(self._names)

    def op(self, op_type: str, *inputs: str, out: str = "", **attributes: Any) -> str:
        """Add a node with one result, and return the name of that result."""
        name = self.name()
        self.add(helper.make_node(op_type, inputs, [out or name], name, **attributes))
        return out or name

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value, dtype)))

    def add(self, node: NodeProto) -> None:
        self._nodes.append(node)

    def redirect(self, node: NodeProto) -> str:
        """Add `node` with a new name for its first result, and return the old name."""
        result, node.output[0] = node.output[0], self.name()
        self.add(node)
        return result

    def add_marked(self, node: NodeProto) -> None:
        """Add `node` with an Identity behind it, by which a matcher knows that it is rewritten."""
        result = self.redirect(node)
        self.op("Identity", node.output[0], out=result)

    def take(self) -> list[NodeProto]:
        """Return the nodes that were added since the last call."""
        nodes, self._nodes = self._nodes, []
        return nodes


def editable(model: ModelProto) -> ModelProto:
    """Return a copy with its local functions inlined and its nodes in topological order."""
    copy = inlined(model) if model.functions else copied(model)
    nodes = list(copy.graph.node)
    if (order := graph.in_order(nodes)) != list(range(len(nodes))):
        set_nodes(copy.graph, [nodes[position] for position in order])
    return copy


def readable(model: ModelProto) -> ModelProto:
    """Return the model as `editable` does, but with no copy if it is like that already."""
    return model if not model.functions and graph.is_sorted(model.graph) else editable(model)


def copied(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def replace_nodes(body: GraphProto, rewrite: Rewrite) -> bool:
    """Replace each node, nested or not, that `rewrite` gives nodes for. Return whether any was."""
    nodes, changed = list[NodeProto](), False
    for node in body.node:
        for inner in graph.subgraphs(node):
            changed |= replace_nodes(inner, rewrite)
        replacement = rewrite(node)
        nodes += [node] if replacement is None else replacement
        changed |= replacement is not None
    if changed:
        set_nodes(body, nodes)
    return changed


def set_nodes(body: GraphProto | FunctionProto, nodes: Sequence[NodeProto]) -> None:
    held = GraphProto(node=nodes)  # Copy the nodes first, since some of them belong to `body`.
    del body.node[:]
    body.node.extend(held.node)


def drop_attribute(node: NodeProto, name: str) -> None:
    for attribute in [each for each in node.attribute if each.name == name]:
        node.attribute.remove(attribute)


def set_attribute(node: NodeProto, name: str, value: Any) -> None:
    drop_attribute(node, name)
    node.attribute.append(helper.make_attribute(name, value))


def renamed(node: NodeProto, names: Mapping[str, str]) -> NodeProto:
    """Return a copy of the node with its values renamed, in its subgraphs too."""
    copy = NodeProto()
    copy.CopyFrom(node)
    for inner in graph.nested([copy]):
        for values in (inner.input, inner.output):
            values[:] = [name and names.get(name, name) for name in values]
        for body in graph.subgraphs(inner):
            for value in (*body.input, *body.output, *body.value_info):
                value.name = names.get(value.name, value.name)
            for tensor in body.initializer:
                tensor.name = names.get(tensor.name, tensor.name)
    return copy


def reading(node: NodeProto, names: Mapping[str, str]) -> NodeProto:
    """Return a copy of the node that reads other values, and has the same results."""
    copy = renamed(node, names)
    copy.output[:] = node.output
    return copy


def with_outputs(model: ModelProto, names: Iterable[str]) -> ModelProto:
    """Return a copy that also outputs these values."""
    copy = copied(model)
    for name in sorted({*names} - {value.name for value in copy.graph.output}):
        copy.graph.output.add(name=name)
    return copy


def with_fixed_dims(model: ModelProto, sizes: Mapping[str, int]) -> ModelProto:
    """Return the model as a session sees it that overrides these free dimensions."""
    if not sizes:
        return model
    body = (copy := copied(model)).graph
    for value in (*body.input, *body.value_info, *body.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]
    return copy


def outputs_holding(model: ModelProto, names: Iterable[str]) -> list[str]:
    """Return the outputs of these names. An item of a sequence or a map stands for its output."""
    outputs = [value.name for value in model.graph.output]
    wanted = {*names}
    items = wanted.difference(outputs)
    return [each for each in outputs if each in wanted or any(n.startswith(each) for n in items)]


def pruned(model: ModelProto, outputs: Collection[str]) -> ModelProto:
    """Return a copy with these outputs alone, and only the nodes and inputs that they need."""
    body = (copy := editable(model)).graph
    set_nodes(body, flow.needed_among(body.node, outputs))
    read = {*outputs, *(name for node in body.node for name in graph.reads(node))}
    _keep_only(body.output, outputs)
    _keep_only(body.input, read)
    _keep_only(body.initializer, read)
    return copy


def _keep_only(values: Any, names: Collection[str]) -> None:
    for position in reversed(range(len(values))):
        if values[position].name not in names:
            del values[position]


def with_input_shapes(model: ModelProto, shapes: Mapping[str, Sequence[int]]) -> ModelProto:
    """Return a copy whose inputs have these shapes, whether or not their dimensions have names."""
    copy = copied(model)
    for value in (value for value in copy.graph.input if value.name in shapes):
        shape = value.type.tensor_type.shape
        shape.ClearField("dim")
        shape.SetInParent()
        for size in shapes[value.name]:
            shape.dim.add(dim_value=size)
    return copy
