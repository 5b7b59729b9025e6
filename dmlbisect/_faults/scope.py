"""What a graph proves of its values for every input. A rewrite is built from this alone."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto
from onnx.external_data_helper import uses_external_data

from .._model import flow, graph
from .._model.edit import Builder, copied
from .._model.flow import Origin
from .._model.growth import inferred
from .._model.inputs.arrays import Array
from .._model.types import element_types
from .folding import folded
from .shapes import Shape, fold_sizes, is_static, shape_of, with_shapes, without_claims

Body = GraphProto | FunctionProto
T = TypeVar("T")


class NotApplicable(Exception):
    """A rewrite does not fit a node, or needs a fact about it that is not known.

    A message, if there is one, follows the word "since".
    """


class UnknownShape(NotApplicable):
    """Not even the rank of a value is known."""


def require(condition: object, otherwise: str = "") -> None:
    if not condition:
        raise NotApplicable(otherwise)


@dataclass
class Analysis:
    """The facts about a whole model. Each is worked out when it is first asked for."""

    model: ModelProto
    # The type and the rank that values had in a run. A type never changes, and a rank counts only
    # where the graph shows that it can't.
    met: Mapping[str, tuple[int, int]] = field(default_factory=dict)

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
    def ranked(self) -> set[str]:
        """Return the values whose rank onnxruntime finds, which follows no values of shapes."""
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            body = inferred(self.model, by_values=False).graph
            inner = [each for node in graph.nested(body.node) for each in graph.subgraphs(node)]
            values = (v for b in (body, *inner) for v in (*b.input, *b.value_info, *b.output))
            return {value.name for value in values if shape_of(value) is not None}
        return set()

    @cached_property
    def implied(self) -> GraphProto:
        """Return the shapes that follow from the inputs alone, whatever the model declares."""
        bare = copied(self.model)
        del bare.graph.value_info[:]
        for output in bare.graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        if self.has_fixed_inputs:
            fold_sizes(bare.graph, Scope(self, self.model.graph, None).constant)
        return with_shapes(bare)

    @cached_property
    def proved(self) -> GraphProto:
        """Return the shapes that hold for every input which onnxruntime takes."""
        bare = without_claims(self.model)
        fold_sizes(bare.graph, Scope(self, self.model.graph, None).constant)
        return with_shapes(bare)

    @cached_property
    def has_fixed_inputs(self) -> bool:
        return all(isinstance(size, int) for size in self.input_sizes)

    @cached_property
    def element_types(self) -> dict[str, int]:
        return element_types(self.model)

    @cached_property
    def taken(self) -> set[str]:
        """Return the names of all nodes and results."""
        return {name for n in graph.all_nodes(self.model) for name in (n.name, *n.output)}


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
        self._makers = {name: node for node in body.node for name in node.output if name}
        self._constants: dict[str, Array | None] = {}
        self._remembered: dict[object, object] = {}
        self._tensors: dict[str, TensorProto | None] = {}
        self._types: dict[str, tuple[int, Shape | None]] = {}

    def remembered(self, find: Callable[..., T], *names: str) -> T:
        """Return `find(*names, self)`, worked out once, so that many nodes can ask cheaply."""
        if (key := (find, *names)) not in self._remembered:
            self._remembered[key] = find(*names, self)
        return cast(T, self._remembered[key])

    def builder(self, node: NodeProto, mark: str) -> Builder:
        """Return a builder whose names are not yet in the model, and hold the rewrite's `mark`."""
        prefix = f"{next(filter(None, node.output), node.name)}/dml-{mark}"
        while not self.analysis.taken.isdisjoint((f"{prefix}/0", f"{prefix}/1")):
            prefix += "_"
        return Builder(prefix)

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

    def constant(self, name: str, depth: int = 0) -> Array | None:
        """Return the value if it is small and no input has a say in it."""
        if name not in self._constants:
            tensor, node, value = self.tensor(name), self.maker(name), None
            if tensor is not None:
                value = None if uses_external_data(tensor) else onnx.numpy_helper.to_array(tensor)
            elif node:
                value = folded(node, self.constant, depth)
            elif self._outer:
                value = self._outer.constant(name)
            self._constants[name] = value
        return self._constants[name]

    def from_data(self, *names: str) -> list[str]:
        """Return those of the values that the contents of an input have a say in."""
        return [name for name in names if name and self._is_data(name)]

    def origin(self, name: str) -> Origin:
        if name not in self._makers and self.tensor(name) is not None:
            return Origin.CONSTANT
        return self._origins.get(name, Origin.DATA)

    def element_type(self, name: str) -> int:
        """Return the type, or UNDEFINED if it is not known."""
        kind = type_of(self._declared.get(name))[0] or self._type(name)[0]
        kind = kind or (self._met(name) or (0, 0))[0]
        return kind or (self.analysis.element_types.get(name, 0) if self._inferred else 0)

    def known_shape(self, name: str) -> Shape | None:
        """Return the sizes, or None if the graph does not fix the rank."""
        return self._type(name)[1]

    def shape(self, name: str) -> Shape:
        """Return the sizes. Two free ones have the same name only if they are always equal."""
        if (shape := self._type(name)[1]) is None:
            raise UnknownShape(f"the graph does not fix the rank of {name!r}")
        return shape

    def sizes(self, name: str, rank: int | None = None) -> tuple[int | None, ...]:
        """Return the sizes that are fixed. A caller that knows the `rank` always gets an answer."""
        shape = self._type(name)[1] if rank is not None else self.shape(name)
        sizes = (None,) * (rank or 0) if shape is None else shape
        return tuple(size if isinstance(size, int) else None for size in sizes)

    def rank(self, name: str) -> int:
        return len(self.shape(name))

    def implied_shape(self, name: str) -> Shape | None:
        return shape_of(self._implied[name]) if name in self._implied else None

    def with_axes(self, new: Builder, op: str, x: str, axes: Sequence[int], **more: Any) -> str:
        """Add a Squeeze or an Unsqueeze, whose axes are an attribute before opset 13."""
        if self.opset < 13:
            return new.op(op, x, axes=list(axes), **more)
        return new.op(op, x, new.constant(axes, np.int64), **more)

    def _is_data(self, name: str) -> bool:
        return self.origin(name) is Origin.DATA

    def tensor(self, name: str) -> TensorProto | None:
        if name not in self._tensors:
            tensor, node = self._initializers.get(name), self.maker(name)
            if tensor is None and node:
                tensor = graph.constant_of(node)
            elif tensor is None and self._outer:
                tensor = self._outer.tensor(name)
            self._tensors[name] = tensor
        return self._tensors[name]

    def _find_type(self, name: str) -> tuple[int, Shape | None]:
        kind, shape = self._inferred_type(name)
        if shape is not None or name not in self._makers or name in self._of_varying_rank:
            return kind, shape
        declared, met = type_of(self._declared.get(name))[1], self._met(name)
        rank = met[1] if met else None if declared is None else len(declared)
        return kind, None if rank is None else (None,) * rank

    def _inferred_type(self, name: str) -> tuple[int, Shape | None]:
        if (tensor := self.tensor(name)) is not None:
            return tensor.data_type, tuple(tensor.dims)
        if self._outer and name not in self._declared and name not in self._makers:
            return self._outer._type(name)
        return type_of(self._inferred_values.get(name))

    def _met(self, name: str) -> tuple[int, int] | None:
        return self.analysis.met.get(name) if self.is_main else None

    @cached_property
    def _of_varying_rank(self) -> set[str]:
        def has_fixed_length(name: str) -> bool:
            return not self._is_data(name) or is_static(self._inferred_type(name)[1])

        def has_rank(name: str) -> bool:
            return self._inferred_type(name)[1] is not None

        return flow.of_varying_rank(self.body.node, has_rank, has_fixed_length)

    def _type(self, name: str) -> tuple[int, Shape | None]:
        if name not in self._types:
            self._types[name] = self._find_type(name)
        return self._types[name]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self._makers)}

    @cached_property
    def _outputs(self) -> set[str]:
        return {v.name for v in self.body.output} if isinstance(self.body, GraphProto) else set()

    @cached_property
    def _declared(self) -> dict[str, ValueInfoProto]:
        return _values_of(self.body)

    @cached_property
    def _inferred_values(self) -> dict[str, ValueInfoProto]:
        return _values_of(self._inferred()) if self._inferred else {}

    @cached_property
    def _initializers(self) -> dict[str, TensorProto]:
        """Return the initializers, less those that a caller may override from IR version 4 on."""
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


def type_of(value: ValueInfoProto | None) -> tuple[int, Shape | None]:
    return (0, None) if value is None else (value.type.tensor_type.elem_type, shape_of(value))


def _values_of(body: Body) -> dict[str, ValueInfoProto]:
    if isinstance(body, FunctionProto):
        return {}  # The types in a function depend on its caller.
    found = {value.name: value for value in body.value_info}
    for value in (*body.output, *body.input):
        if value.type.tensor_type.HasField("shape") or value.name not in found:
            found[value.name] = value
    return found
