"""What a matcher or a rewrite can know of the values in a graph, a subgraph or a function."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto
from onnx.external_data_helper import uses_external_data

from .._model import graph
from .._model.edit import Builder, copied
from .._model.inputs.arrays import Array
from .._model.types import element_types
from . import flow
from .flow import Origin
from .folding import folded
from .shapes import Shape, fold_sizes, is_whole, shape_of, with_shapes

Body = GraphProto | FunctionProto
_FEW = 16


class NotApplicable(Exception):
    """A rewrite does not fit a node, or needs a fact about it that is not known."""


class UnknownShape(NotApplicable):
    """Not even the rank of a value is known."""


def require(condition: object) -> None:
    if not condition:
        raise NotApplicable


@dataclass(frozen=True)
class Observation:
    """What the CPU computed for one value, on one set of inputs."""

    element_type: int
    shape: tuple[int, ...]
    loudest_row: float = math.nan  # the largest RMS along the last axis
    has_values_below_one: bool = False  # other than 0, and NaN counts
    least: float = 0  # of an integer value
    most: float = 0
    values: tuple[float, ...] | None = None  # of a small value
    flattest_row: float = math.nan  # the least variance along the last axis
    has_zeros: bool = False

    @classmethod
    def of(cls, array: Array) -> "Observation":
        loudest, flattest, below_one = 0.0, math.nan, False
        if array.size and array.dtype.kind == "f":
            squares = np.square(np.atleast_1d(array), dtype=np.float64)
            loudest = float(np.sqrt(squares.mean(-1).max()))
            with np.errstate(invalid="ignore"):
                flattest = float(np.atleast_1d(array).var(-1, np.float64).min())
            below_one = bool(((array != 0) & ~(array >= 1)).any())
        dtype = np.dtype(object) if array.dtype.kind == "U" else array.dtype
        ends = (int(array.min()), int(array.max())) if array.size and dtype.kind in "iu" else (0, 0)
        values = (*array.ravel().tolist(),) if array.size <= _FEW and dtype.kind in "fiu" else None
        kind = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        zeros = dtype.kind in "fiu" and not array.all()
        return cls(kind, array.shape, loudest, below_one, *ends, values, flattest, zeros)


Observations = Mapping[str, Sequence[Observation]]


@dataclass
class Analysis:
    """The facts about a whole model. Each is worked out when it is first asked for."""

    model: ModelProto
    observed: Observations = field(default_factory=dict)

    @cached_property
    def opset(self) -> int:
        return graph.opset_of(self.model)

    @cached_property
    def input_sizes(self) -> set[int | str | None]:
        """Return the dimensions of all inputs. An input of unknown rank counts as a None."""
        shapes = map(shape_of, self.model.graph.input)
        return {size for shape in shapes for size in ((None,) if shape is None else shape)}

    @cached_property
    def inferred(self) -> GraphProto:
        return with_shapes(self.model) if self.model.graph.value_info else self.implied

    @cached_property
    def implied(self) -> GraphProto:
        """Return the shapes that follow from the inputs alone, whatever the model declares."""
        bare = copied(self.model)
        del bare.graph.value_info[:]
        for output in bare.graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        if self.main.has_fixed_inputs:
            fold_sizes(bare.graph, self.main.constant)
        return with_shapes(bare)

    @cached_property
    def element_types(self) -> dict[str, int]:
        return element_types(self.model)

    @cached_property
    def taken(self) -> set[str]:
        """Return the names of all nodes and results."""
        return {name for n in graph.all_nodes(self.model) for name in (n.name, *n.output)}

    @cached_property
    def main(self) -> "Scope":
        return Scope(self, self.model.graph, lambda: self.inferred)

    def scopes(self) -> Iterator["Scope"]:
        """Yield the scope of each body in the model, with each subgraph before its parent."""
        yield from self.main.with_nested()
        for function in self.model.functions:
            yield from Scope(self, function, None).with_nested()


class Scope:
    """One body of nodes. A query raises `NotApplicable` if its answer is not known.

    `inferred` gives the body with inferred shapes. In a function those depend on the caller.
    """

    def __init__(
        self,
        analysis: Analysis,
        body: Body,
        inferred: Callable[[], GraphProto] | None,
        outer: "Scope | None" = None,
    ) -> None:
        self.analysis, self.body, self._inferred, self._outer = analysis, body, inferred, outer
        self.is_main, self.opset = body is analysis.model.graph, analysis.opset
        self.has_fixed_inputs = all(isinstance(size, int) for size in analysis.input_sizes)
        self._makers = {name: node for node in body.node for name in node.output if name}
        self._constants: dict[str, Array | None] = {}
        self._by_shapes: dict[str, Array | None] = {}
        self._tensors: dict[str, TensorProto | None] = {}
        self._types: dict[str, tuple[int, Shape | None]] = {}

    def with_nested(self) -> Iterator["Scope"]:
        for at, node in enumerate(self.body.node):
            if graph.may_have_subgraphs(node):
                for number, body in enumerate(graph.subgraphs(node)):
                    twin = partial(self._inferred_subgraph, at, number) if self._inferred else None
                    yield from Scope(self.analysis, body, twin, self).with_nested()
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

    def position(self, node: NodeProto) -> int:
        return self._positions.get(node.output[0], -1)

    def readers(self, name: str) -> list[NodeProto]:
        return self._readers.get(name, [])

    def is_output(self, name: str) -> bool:
        return name in self._outputs

    def declarations(self, name: str) -> list[ValueInfoProto]:
        return self._declarations.get(name, [])

    def observations(self, name: str) -> Sequence[Observation]:
        return self.analysis.observed.get(name, ()) if self.is_main else ()

    def constant(self, name: str, depth: int = 0) -> Array | None:
        """Return the value if it is small and no input has a say in it."""
        if name not in self._constants:
            tensor, node, value = self._tensor(name), self.maker(name), None
            if tensor is not None:
                value = None if uses_external_data(tensor) else onnx.numpy_helper.to_array(tensor)
            elif node:
                value = folded(node, self.constant, depth)
            elif self._outer:
                value = self._outer.constant(name)
            self._constants[name] = value
        return self._constants[name]

    def values_met(self, name: str) -> list[Array]:
        """Return a small value as a flat array: the only one, or else each that was observed."""
        if (value := self._fixed(name)) is not None:
            return [value.ravel()]
        return [np.array(s.values) for s in self.observations(name) if s.values is not None]

    def from_data(self, *names: str) -> list[str]:
        """Return those of the values that the contents of an input have a say in."""
        return [name for name in names if name and self._is_data(name)]

    def is_sized_by_data(self, name: str) -> bool:
        """Tell whether a value's size may follow from a count, such as that of detected boxes."""
        return name in self._sized_by_data and not is_whole(self._type(name)[1])

    @cached_property
    def cut_off(self) -> set[str]:
        """Return the results of each branch that has nothing to do with any output."""
        unread = self._makers.keys() - self._readers.keys() - self._outputs
        if not any(self._makers[name].input for name in unread):
            return set()
        return flow.cut_off(self.body.node, self._outputs, self._is_data)

    @cached_property
    def has_constant_output(self) -> bool:
        """Tell whether an output of the model is computed from no data."""
        return self.is_main and not all(map(self._is_data, self._outputs))

    def origin(self, name: str) -> Origin:
        if name not in self._makers and self._tensor(name) is not None:
            return Origin.CONSTANT
        return self._origins.get(name, Origin.DATA)

    def element_type(self, name: str) -> int:
        """Return the type, or UNDEFINED if it is not known."""
        kind = self._type(name)[0] or next((s.element_type for s in self.observations(name)), 0)
        return kind or (self.analysis.element_types.get(name, 0) if self._inferred else 0)

    def shape(self, name: str) -> Shape:
        if (shape := self._type(name)[1]) is not None:
            return shape
        if len(ranks := {len(seen.shape) for seen in self.observations(name)}) != 1:
            raise UnknownShape
        return (None,) * ranks.pop()

    def sizes(self, name: str, rank: int | None = None) -> tuple[int | None, ...]:
        """Return the sizes that are known. A caller that knows the `rank` always gets an answer."""
        shape = self._type(name)[1] if rank is not None else self.shape(name)
        seen = {each.shape for each in self.observations(name)}
        if len(seen) == 1 and not is_whole(shape):
            return seen.pop()
        sizes = (None,) * (rank or 0) if shape is None else shape
        return tuple(size if isinstance(size, int) else None for size in sizes)

    def is_empty(self, name: str) -> bool:
        """Tell whether the value is known to have no elements, or was observed to have none."""
        return any(0 in shape for shape in self.shapes_met(name))

    def is_fixed(self, name: str) -> bool:
        """Tell whether onnxruntime knows the value's shape before a run. Only then does it fuse."""
        return self.has_fixed_inputs or is_whole(self._type(name)[1])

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

    def _is_data(self, name: str) -> bool:
        return self.origin(name) is Origin.DATA

    def _fixed(self, name: str, depth: int = 0) -> Array | None:
        """Return a constant, or a value that follows from the shapes of fixed inputs."""
        value, node = self.constant(name), self.maker(name)
        if value is not None or not (node and self.has_fixed_inputs) or self._is_data(name):
            return value
        if name not in self._by_shapes:
            if node.op_type != "Shape":
                value = folded(node, self._fixed, depth)
            elif (shape := self._type(node.input[0])[1]) is not None:
                sizes = shape[graph.attribute(node, "start") : graph.attribute(node, "end")]
                value = np.array(sizes, np.int64) if is_whole(sizes) else None
            self._by_shapes[name] = value
        return self._by_shapes[name]

    def _tensor(self, name: str) -> TensorProto | None:
        if name not in self._tensors:
            tensor, node = self._initializers.get(name), self.maker(name)
            if tensor is None and node:
                tensor = graph.constant_of(node)
            elif tensor is None and self._outer:
                tensor = self._outer._tensor(name)
            self._tensors[name] = tensor
        return self._tensors[name]

    def _type(self, name: str) -> tuple[int, Shape | None]:
        if name not in self._types:
            self._types[name] = self._find_type(name)
        return self._types[name]

    def _find_type(self, name: str) -> tuple[int, Shape | None]:
        """Inference takes long, so it waits for a value that the model does not declare in full."""
        if (tensor := self._tensor(name)) is not None:
            return tensor.data_type, tuple(tensor.dims)
        kind, shape = _type_of(self._declared.get(name))
        if self._inferred and name in self._makers and not self._is_enough(shape):
            other_kind, other = _type_of(self._inferred_values.get(name))
            if shape and other and len(shape) == len(other):
                pairs = zip(shape, other, strict=True)
                other = tuple(a if isinstance(a, int) or b is None else b for a, b in pairs)
            return kind or other_kind, shape if other is None else other
        if self._outer and name not in self._declared and name not in self._makers:
            return self._outer._type(name)
        return kind, shape

    def _is_enough(self, shape: Shape | None) -> bool:
        return is_whole(shape) or not (shape is None or None in shape or self.has_fixed_inputs)

    def _inferred_subgraph(self, at: int, number: int) -> GraphProto:
        assert self._inferred
        return [*graph.subgraphs(self._inferred().node[at])][number]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self._makers)}

    @cached_property
    def _outputs(self) -> set[str]:
        return {v.name for v in self.body.output} if isinstance(self.body, GraphProto) else set()

    @cached_property
    def _sized_by_data(self) -> set[str]:
        """In a subgraph, even a loop's counter looks like data."""
        return flow.sized_by_data(self.body.node, lambda name: self.is_main and self._is_data(name))

    @cached_property
    def _declared(self) -> dict[str, ValueInfoProto]:
        return _values_of(self.body)

    @cached_property
    def _inferred_values(self) -> dict[str, ValueInfoProto]:
        return _values_of(self._inferred()) if self._inferred else {}

    @cached_property
    def _initializers(self) -> dict[str, TensorProto]:
        """From IR version 4 on, a caller may override an initializer that is also an input."""
        if isinstance(self.body, FunctionProto):
            return {}
        inputs = {value.name for value in self.body.input if self.analysis.model.ir_version >= 4}
        return {t.name: t for t in self.body.initializer if t.name not in inputs}

    @cached_property
    def _origins(self) -> dict[str, Origin]:
        return flow.origins(self.body.node, self._initializers)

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


def _type_of(value: ValueInfoProto | None) -> tuple[int, Shape | None]:
    return (0, None) if value is None else (value.type.tensor_type.elem_type, shape_of(value))


def _values_of(body: Body) -> dict[str, ValueInfoProto]:
    if isinstance(body, FunctionProto):
        return {}  # The types in a function depend on its caller.
    found = {value.name: value for value in body.value_info}
    for value in (*body.output, *body.input):
        if value.type.tensor_type.HasField("shape") or value.name not in found:
            found[value.name] = value
    return found
