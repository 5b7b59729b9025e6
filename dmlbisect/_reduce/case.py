"""Holds a model and its inputs in a form that is cheap to cut. No pass changes a case in place."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from .._model import graph
from .._model.edit import renamed

Array = NDArray[Any]
Dims = tuple[str | None, ...]  # for each axis: None if its size is fixed, else its name or ""


@dataclass(frozen=True, eq=False)
class Node:
    origin: int  # its position in the user's model; negative for a stand-in
    proto: NodeProto

    @cached_property
    def reads(self) -> list[str]:
        return graph.reads(self.proto)


@dataclass(frozen=True)
class Case:
    shell: ModelProto  # the model without nodes and values: IR version, opsets, functions
    nodes: tuple[Node, ...]  # in topological order
    constants: Mapping[str, TensorProto]
    feed: Mapping[str, Array]
    outputs: tuple[str, ...]
    # Declared shapes matter, since onnxruntime fuses only nodes whose shapes it knows.
    dims: Mapping[str, Dims]
    hints: Mapping[str, ValueInfoProto]
    overridable: frozenset[str]  # constants that are listed as inputs too
    generated: frozenset[str | int] = frozenset()  # anonymised values, and nodes by their origin

    @cached_property
    def makers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.proto.output if name}

    @property
    def own_nodes(self) -> list[Node]:
        """Return the nodes of the user's model, without the stand-in nodes."""
        return [node for node in self.nodes if node.origin >= 0]

    @cached_property
    def flowing(self) -> set[str]:
        """Return the values that depend on the inputs' contents, and not just on their shapes."""
        found = set(self.feed)
        for node in self.nodes:
            if node.proto.op_type not in ("Shape", "Size") and found.intersection(node.reads):
                found.update(filter(None, node.proto.output))
        return found

    @cached_property
    def used(self) -> set[str]:
        return {*self.outputs, *(name for node in self.nodes for name in node.reads)}

    def results(self, node: Node) -> list[str]:
        return [name for name in node.proto.output if name in self.used]

    def nearest(self, names: Iterable[str]) -> list[Node]:
        """Return the nodes that the values `names` are computed from, nearest first."""
        wanted, found = list(names), dict[Node, None]()
        for name in wanted:
            if (node := self.makers.get(name)) and node not in found:
                found[node] = None
                wanted += node.reads
        return list(found)

    def pruned(self) -> "Case":
        """Return the case without the nodes, constants and inputs that no output needs."""
        outputs = tuple(name for name in dict.fromkeys(self.outputs) if name in self.makers)
        needed = set(self.nearest(outputs))
        read = {name for node in needed for name in node.reads}
        return replace(
            self,
            nodes=tuple(node for node in self.nodes if node in needed),
            constants={name: tensor for name, tensor in self.constants.items() if name in read},
            feed={name: array for name, array in self.feed.items() if name in read},
            outputs=outputs,
        )

    def edited(self, change: Callable[[NodeProto], None]) -> "Case":
        """Return the case with `change` applied to a copy of each node."""
        nodes = tuple(Node(node.origin, renamed(node.proto, {})) for node in self.nodes)
        for node in nodes:
            change(node.proto)
        return replace(self, nodes=nodes)

    def model(self) -> ModelProto:
        model = ModelProto()
        model.CopyFrom(self.shell)
        body = model.graph
        body.node.extend(node.proto for node in self.nodes)
        body.initializer.extend(self.constants.values())
        for name, array in self.feed.items():
            dims = self.dims.get(name, (None,) * array.ndim)
            shape = [n if d is None else d or None for d, n in zip(dims, array.shape, strict=True)]
            dtype = np.dtype(object) if array.dtype.kind == "U" else array.dtype
            element_type = helper.np_dtype_to_tensor_dtype(dtype)
            body.input.append(helper.make_tensor_value_info(name, element_type, shape))
        for name in sorted(self.overridable.intersection(self.constants)):
            tensor = self.constants[name]
            body.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        inner = [name for name in self.makers if name in self.hints and name not in self.outputs]
        body.value_info.extend(self.hints[name] for name in inner)
        body.output.extend(self.hints.get(name, ValueInfoProto(name=name)) for name in self.outputs)
        _keep_only_used(model, self.used)
        types = inferred(model)
        for output in body.output:
            output.CopyFrom(types.get(output.name, output))
        return model


def case_of(model: ModelProto, feed: Mapping[str, Array]) -> Case:
    body, shell = model.graph, ModelProto(ir_version=max(4, model.ir_version))
    shell.opset_import.extend(model.opset_import)
    shell.functions.extend(model.functions)
    shell.graph.name = "case"
    shell.graph.sparse_initializer.extend(body.sparse_initializer)
    constants = {tensor.name: tensor for tensor in body.initializer if tensor.name not in feed}
    nodes = []
    for origin, proto in enumerate(body.node):
        if (tensor := graph.constant_of(proto)) is None:  # onnxruntime makes a Constant a weight
            nodes.append(Node(origin, proto))
        else:
            constants[tensor.name] = tensor
    feed, makers = _as_tensors(body, feed)
    nodes += [Node(-1 - number, proto) for number, proto in enumerate(makers)]
    dims = {value.name: found for value in body.input if (found := _dims(value)) is not None}
    dims |= {v.name: ("",) * feed[v.name].ndim for v in body.input if v.name in {*feed} - {*dims}}
    if any(dim is not None for name in feed for dim in dims.get(name, ())):
        found_dims = {name: _dims(value) for name, value in inferred(model).items()}
        dims |= {name: each for name, each in found_dims.items() if each is not None}
    listed = {value.name for value in body.input} if model.ir_version >= 4 else set()
    sequences = [value for value in body.input if value.type.HasField("sequence_type")]
    return Case(
        shell=shell,
        nodes=tuple(nodes[at] for at in graph.in_order([node.proto for node in nodes])),
        constants=constants,
        feed=feed,
        outputs=tuple(value.name for value in body.output),
        dims=dims,
        hints={
            v.name: ValueInfoProto(name=v.name, type=v.type)
            for v in (*sequences, *body.value_info, *body.output)
        },
        overridable=frozenset(listed.intersection(constants)),
    ).pruned()


def _as_tensors(
    body: onnx.GraphProto, given: Mapping[str, Array]
) -> tuple[dict[str, Array], list[NodeProto]]:
    """Return plain tensors, and the nodes that make the sequence and bfloat16 inputs of them."""
    feed, nodes = dict(given), []
    for value in body.input:
        name, kind = value.name, value.type.sequence_type.elem_type.tensor_type.elem_type
        if kind and (length := feed.pop(f"{name}.length", None)) is not None:
            items = [f"{name}[{number}]" for number in range(length)]
            empty = helper.make_node("SequenceEmpty", [], [name], dtype=kind)
            nodes.append(helper.make_node("SequenceConstruct", items, [name]) if items else empty)
        elif value.type.tensor_type.elem_type == TensorProto.BFLOAT16 and name in feed:
            feed[f"{name}/float"] = feed.pop(name)
            nodes.append(
                helper.make_node("Cast", [f"{name}/float"], [name], to=TensorProto.BFLOAT16)
            )
    return feed, nodes


def inferred(model: ModelProto) -> dict[str, ValueInfoProto]:
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model)
    return {value.name: value for value in (*model.graph.value_info, *model.graph.output)}


def _dims(value: ValueInfoProto) -> Dims | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(
        None if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param
        for d in tensor.shape.dim
    )


def _keep_only_used(model: ModelProto, values: set[str]) -> None:
    functions = {(function.domain, function.name): function for function in model.functions}
    called, nodes = {}, list(graph.nested(model.graph.node))
    for node in nodes:
        if function := functions.pop((node.domain, node.op_type), None):
            called[function.domain, function.name] = function
            nodes += graph.nested(function.node)
    domains = {"", "ai.onnx", *(node.domain for node in nodes)}
    _filter(model.functions, [(f.domain, f.name) in called for f in model.functions])
    _filter(model.opset_import, [opset.domain in domains for opset in model.opset_import])
    sparse = model.graph.sparse_initializer
    _filter(sparse, [tensor.values.name in values for tensor in sparse])


def _filter(repeated: Any, keep: list[bool]) -> None:
    for index in reversed(range(len(keep))):
        if not keep[index]:
            del repeated[index]
