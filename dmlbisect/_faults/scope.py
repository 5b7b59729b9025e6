"""What a matcher or a rewrite can know of the values in a graph, a subgraph or a function."""

import math
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto
from onnx.external_data_helper import uses_external_data

from .._model import graph
from .._model.edit import Builder, copied
from .._model.inputs.arrays import Array
from .._model.types import element_types

Body = GraphProto | FunctionProto
Shape = tuple[int | str | None, ...]  # for each axis: its size, its name, or None


class NotApplicable(Exception):
    """A rewrite does not fit a node, or needs a fact about it that is not known."""


def require(condition: object) -> None:
    if not condition:
        raise NotApplicable


@dataclass(frozen=True)
class Observation:
    """What the CPU computed for one value, on one set of inputs."""

    element_type: int
    shape: tuple[int, ...]
    loudest_row: float = math.nan  # the largest RMS along the last axis
    has_values_below_one: bool = False  # other than 0

    @classmethod
    def of(cls, array: Array) -> "Observation":
        loudest, below_one = 0.0, False
        if array.size and array.dtype.kind == "f":
            squares = np.square(np.atleast_1d(array), dtype=np.float64)
            loudest = float(np.sqrt(squares.mean(-1).max()))
            below_one = bool(((array != 0) & (array < 1)).any())
        dtype = np.dtype(object) if array.dtype.kind == "U" else array.dtype
        return cls(onnx.helper.np_dtype_to_tensor_dtype(dtype), array.shape, loudest, below_one)


Observations = Mapping[str, Sequence[Observation]]


@dataclass
class Analysis:
    """The facts about a whole model. Each is worked out when it is first asked for."""

    model: ModelProto
    observed: Observations = field(default_factory=dict)

    @cached_property
    def inferred(self) -> GraphProto:
        return _with_shapes(self.model)

    @cached_property
    def implied(self) -> GraphProto:
        """Return the shapes that follow from the inputs alone, whatever the model declares."""
        bare = copied(self.model)
        del bare.graph.value_info[:]
        for output in bare.graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        return _with_shapes(bare)

    @cached_property
    def element_types(self) -> dict[str, int]:
        return element_types(self.model)

    @cached_property
    def taken(self) -> set[str]:
        """Return the names of all nodes and results."""
        return {name for n in graph.all_nodes(self.model) for name in (n.name, *n.output)}

    def scopes(self) -> Iterator["Scope"]:
        """Yield the scope of each body in the model, with each subgraph before its parent."""
        yield from Scope(self, self.model.graph, self.inferred).with_nested()
        for function in self.model.functions:
            yield from Scope(self, function, function).with_nested()


class Scope:
    """One body of nodes. A query raises `NotApplicable` if its answer is not known."""

    def __init__(
        self, analysis: Analysis, body: Body, inferred: Body, outer: "Scope | None" = None
    ) -> None:
        self.analysis, self.body, self._inferred = analysis, body, inferred
        self.is_main = body is analysis.model.graph
        self._in_function: bool = outer._in_function if outer else not self.is_main
        self.opset = graph.opset_of(analysis.model)
        self._values: MutableMapping[str, ValueInfoProto] = ChainMap(
            _values_of(inferred), outer._values if outer else {}
        )
        self._tensors: MutableMapping[str, TensorProto] = ChainMap(
            _tensors_of(body, analysis.model.ir_version), outer._tensors if outer else {}
        )
        self._makers = {name: node for node in body.node for name in node.output if name}

    def with_nested(self) -> Iterator["Scope"]:
        for node, twin in zip(self.body.node, self._inferred.node, strict=True):
            for body, inferred in zip(graph.subgraphs(node), graph.subgraphs(twin), strict=True):
                yield from Scope(self.analysis, body, inferred, self).with_nested()
        yield self

    def builder(self, node: NodeProto) -> Builder:
        """Return a builder whose names are not yet in the model."""
        prefix, taken = f"{next(filter(None, node.output), node.name)}/dml", self.analysis.taken
        while f"{prefix}/0" in taken or f"{prefix}/1" in taken:
            prefix += "_"
        return Builder(prefix)

    def is_rewritten(self, node: NodeProto) -> bool:
        """Tell whether a rewrite has already put nodes of its own behind a result of `node`."""
        return any(re.search(r"/dml_*/\d+$", name) for name in node.output)

    def maker(self, name: str) -> NodeProto | None:
        return self._makers.get(name)

    def readers(self, name: str) -> list[NodeProto]:
        return self._readers.get(name, [])

    def is_output(self, name: str) -> bool:
        return isinstance(self.body, GraphProto) and any(v.name == name for v in self.body.output)

    def declarations(self, name: str) -> list[ValueInfoProto]:
        return self._declarations.get(name, [])

    def observations(self, name: str) -> Sequence[Observation]:
        return self.analysis.observed.get(name, ()) if self.is_main else ()

    def constant(self, name: str) -> Array | None:
        tensor = self._tensors.get(name)
        if tensor is None or uses_external_data(tensor):
            return None
        return onnx.numpy_helper.to_array(tensor)

    def element_type(self, name: str) -> int:
        """Return the type, or UNDEFINED if it is not known."""
        if name in self._tensors:
            return self._tensors[name].data_type
        kind = self._values[name].type.tensor_type.elem_type if name in self._values else 0
        kind = kind or next((seen.element_type for seen in self.observations(name)), 0)
        return kind or (0 if self._in_function else self.analysis.element_types.get(name, 0))

    def shape(self, name: str) -> Shape:
        if name in self._tensors:
            return tuple(self._tensors[name].dims)
        if name in self._values and (shape := shape_of(self._values[name])) is not None:
            return shape
        ranks = {len(seen.shape) for seen in self.observations(name)}
        require(len(ranks) == 1)
        return (None,) * ranks.pop()

    def is_typed(self, name: str) -> bool:
        """Tell whether both the element type and the rank of a value are known."""
        with suppress(NotApplicable):
            return bool(self.element_type(name)) and self.rank(name) >= 0
        return False

    def rank(self, name: str) -> int:
        return len(self.shape(name))

    def shapes_met(self, name: str) -> Iterator[Shape]:
        """Yield the value's shapes as they were observed, and as it is inferred."""
        yield from (seen.shape for seen in self.observations(name))
        with suppress(NotApplicable):
            yield self.shape(name)

    def implied_shape(self, name: str) -> Shape | None:
        return shape_of(self._implied[name]) if name in self._implied else None

    def with_axes(self, new: Builder, op: str, x: str, axes: Sequence[int], **more: Any) -> str:
        """Add a Squeeze or an Unsqueeze, whose axes are an attribute before opset 13."""
        if self.opset < 13:
            return new.op(op, x, axes=list(axes), **more)
        return new.op(op, x, new.constant(axes, np.int64), **more)

    @cached_property
    def _readers(self) -> dict[str, list[NodeProto]]:
        found: dict[str, list[NodeProto]] = {}
        for node in self.body.node:
            for name in graph.reads(node):
                found.setdefault(name, []).append(node)
        return found

    @cached_property
    def _declarations(self) -> dict[str, list[ValueInfoProto]]:
        found: dict[str, list[ValueInfoProto]] = {}
        body = self.body
        for value in (*body.value_info, *body.output) if isinstance(body, GraphProto) else ():
            found.setdefault(value.name, []).append(value)
        return found

    @cached_property
    def _implied(self) -> dict[str, ValueInfoProto]:
        return _values_of(self.analysis.implied) if self.is_main else {}


def shape_of(value: ValueInfoProto) -> Shape | None:
    tensor = value.type.tensor_type
    sizes = (
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    )
    return tuple(sizes) if tensor.HasField("shape") else None


def _with_shapes(model: ModelProto) -> GraphProto:
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return model.graph


def _values_of(body: Body) -> dict[str, ValueInfoProto]:
    if isinstance(body, FunctionProto):
        return {}  # The types in a function depend on its caller.
    values = (*body.output, *body.value_info, *body.input)
    shaped = (value for value in values if value.type.tensor_type.HasField("shape"))
    return {value.name: value for value in (*values, *shaped)}


def _tensors_of(body: Body, ir_version: int) -> dict[str, TensorProto]:
    """Return the constants. From IR version 4 on, a caller may override one that is an input."""
    tensors = [t for t in map(graph.constant_of, body.node) if t is not None]
    if isinstance(body, GraphProto):
        inputs = {value.name for value in body.input if ir_version >= 4}
        tensors += [tensor for tensor in body.initializer if tensor.name not in inputs]
    return {tensor.name: tensor for tensor in tensors}
