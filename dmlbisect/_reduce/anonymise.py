"""Replaces the user's weights, inputs and names with generated ones."""

import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from google.protobuf.message import Message
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from .._model import graph
from .._model.edit import renamed
from .case import Array, Case, Node
from .sizes import is_setting

STYLES = 5
_LONGEST_SETTING = 16

Key = str | int  # a value by its name, or the tensors inside a node by its origin


def replaceable(case: Case) -> list[Key]:
    """Return the inputs, weights and nodes that still hold the user's numbers."""
    keys: list[Key] = [*case.feed]
    keys += [name for name, tensor in case.constants.items() if not is_setting(tensor)]
    keys += [node.origin for node in case.nodes if any(_inner_data(node.proto))]
    return [key for key in keys if key not in case.generated]


def remaining(case: Case) -> list[str]:
    """Describe each piece of the user's data that is left in `case`."""
    nodes = {node.origin: node.proto for node in case.nodes}
    found = [
        f"the tensors in a {nodes[key].op_type} node"
        if isinstance(key, int)
        else f"the {'input' if key in case.feed else 'weight'} {key!r}"
        for key in replaceable(case)
    ]
    holding = filter(_has_data_in_attributes, graph.nested(nodes.values()))
    found += [f"the attributes of a {node.op_type} node" for node in holding]
    model = case.model()
    found += [f"the function {function.name!r}" for function in model.functions]
    return found + ["a sparse weight"] * len(model.graph.sparse_initializer)


def with_generated(case: Case, keys: Collection[Key], style: int) -> Case:
    feed, constants, nodes = dict(case.feed), dict(case.constants), list(case.nodes)
    for key in keys:
        random = np.random.default_rng([style, zlib.crc32(str(key).encode())])
        if isinstance(key, int):
            at = next(n for n, node in enumerate(nodes) if node.origin == key)
            nodes[at] = Node(key, renamed(nodes[at].proto, {}))
            for tensor in _inner_data(nodes[at].proto):
                tensor.CopyFrom(_tensor_like(tensor, random, style))
        elif key in feed:
            feed[key] = _array(feed[key].shape, feed[key].dtype, random, style)
        else:
            constants[key] = _tensor_like(constants[key], random, style)
    generated = case.generated.union(keys)
    return replace(case, nodes=tuple(nodes), constants=constants, feed=feed, generated=generated)


def with_plain_names(case: Case) -> Case:
    """Replace the user's names with generated ones, except in functions and sparse weights."""
    inner = list(graph.nested(node.proto for node in case.nodes))
    bodies = [body for node in inner for body in graph.subgraphs(node)]
    values = [name for node in inner for name in node.output if name not in case.outputs]
    values += [name for body in bodies for name in graph.given_to(body)]
    names: dict[str, str] = {}
    groups = {"x": case.feed, "w": case.constants, "y": case.outputs, "v": values}
    for letter, group in groups.items():
        names |= {name: f"{letter}{n}" for n, name in enumerate(dict.fromkeys(filter(None, group)))}
    axes = {"": ""}

    def axis(name: str) -> str:
        return axes.setdefault(name, f"n{len(axes)}")

    def plain_type(value: ValueInfoProto, name: str) -> ValueInfoProto:
        copy = ValueInfoProto(name=name, type=value.type)
        _blank(copy, axis)
        return copy

    nodes, count = [], 0
    for node in case.nodes:
        proto = renamed(node.proto, names)
        _blank(proto, axis)
        for each in graph.nested([proto]):
            each.name, count = f"{each.op_type}_{count}", count + 1
            for body in graph.subgraphs(each):
                body.name = "body"
            for attribute in (a for a in each.attribute if a.HasField("t")):
                attribute.t.ClearField("name")
        nodes.append(Node(node.origin, proto))
    constants = {}
    for name, tensor in case.constants.items():
        constants[names[name]] = copy = TensorProto()
        copy.CopyFrom(tensor)
        copy.name = names[name]
    return replace(
        case,
        nodes=tuple(nodes),
        constants=constants,
        feed={names[name]: array for name, array in case.feed.items()},
        outputs=tuple(names[name] for name in case.outputs),
        dims={
            names[n]: tuple(d and axis(d) for d in each)
            for n, each in case.dims.items()
            if n in case.feed
        },
        hints={
            names[n]: plain_type(hint, names[n])
            for n, hint in case.hints.items()
            if n in case.makers
        },
        overridable=frozenset(names[name] for name in case.overridable if name in case.constants),
        generated=frozenset(
            key if isinstance(key, int) else names[key]
            for key in case.generated
            if isinstance(key, int) or key in names
        ),
    )


def _has_data_in_attributes(node: NodeProto) -> bool:
    """Tell whether attributes hold data, such as a vocabulary, that is not a replaceable tensor."""
    return any(
        max(len(a.floats), len(a.ints)) > _LONGEST_SETTING
        or (a.strings and a.name != "activations")
        or a.name in ("sparse_value", "value_float", "value_floats", "value_string")
        for a in node.attribute
    )


def _blank(root: Message, axis: Callable[[str], str]) -> None:
    for message in graph.messages(root):
        for field, value in message.ListFields():
            if field.name == "denotation":
                message.ClearField(field.name)
            elif field.name == "dim_param":
                setattr(message, field.name, axis(value))


def _inner_data(node: NodeProto) -> Iterator[TensorProto]:
    return (tensor for tensor in graph.tensors_in([node]) if not is_setting(tensor))


def _tensor_like(tensor: TensorProto, random: np.random.Generator, style: int) -> TensorProto:
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    return numpy_helper.from_array(_array(tuple(tensor.dims), dtype, random, style), tensor.name)


def _array(
    shape: tuple[int, ...], dtype: np.dtype[Any], random: np.random.Generator, style: int
) -> Array:
    """Generate values that are, by `style`: around 0, positive (for divisors), 1, tiny or huge."""
    if dtype.kind in "UO":
        letters = np.asarray(random.choice(["a", "b"], shape))
        return letters.astype(dtype if dtype.kind == "O" else str)
    if dtype.kind in "iub" or "int" in dtype.name:
        # Wide integers are indices or masks, and narrow ones quantised values.
        top = 2 if dtype.itemsize > 1 or dtype.kind not in "iu" else 100
        low, high = ((0, top), (1, top + 2), (1, 2), (0, 1), (0, top))[style]
        return np.asarray(random.integers(low, high, shape)).astype(dtype)
    mean, spread = ((0, 0.7), (1.2, 0.3), (1, 0), (0, 0.03), (0, 1000))[style]
    values = np.round(mean + spread * np.clip(random.normal(size=shape), -3, 3), 3)
    return np.asarray(values).astype(dtype)
