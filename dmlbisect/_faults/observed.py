"""What a matcher can know of a graph's values: also what the model declares, and what runs showed.

That may choose where to rewrite. The rewrite itself gets only the `proved` scope.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto

from .._model import flow, graph
from .._model.inputs.arrays import Array
from .folding import folded
from .scope import Analysis, NotApplicable, Scope, type_of
from .shapes import Shape, is_static

_FEW = 16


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
    peak: float = math.nan  # the largest size of an element

    @classmethod
    def of(cls, array: Array) -> "Observation":
        loudest, flattest, below_one, peak = 0.0, math.nan, False, 0.0
        if array.size and array.dtype.kind == "f":
            squares = np.square(np.atleast_1d(array), dtype=np.float64)
            loudest = float(np.sqrt(squares.mean(-1).max()))
            peak = float(np.sqrt(squares.max()))
            with np.errstate(invalid="ignore"):
                flattest = float(np.atleast_1d(array).var(-1, np.float64).min())
            below_one = bool(((array != 0) & ~(array >= 1)).any())
        dtype = np.dtype(object) if array.dtype.kind == "U" else array.dtype
        ends = (int(array.min()), int(array.max())) if array.size and dtype.kind in "iu" else (0, 0)
        values = (*array.ravel().tolist(),) if array.size <= _FEW and dtype.kind in "fiu" else None
        kind = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        zeros = dtype.kind in "fiu" and not array.all()
        return cls(kind, array.shape, loudest, below_one, *ends, values, flattest, zeros, peak)


Observations = Mapping[str, Sequence[Observation]]


def scopes_of(model: ModelProto, observed: Observations | None = None) -> Iterator["ObservedScope"]:
    """Yield the scope of each body in the model, with each subgraph before its parent."""
    met = {name: (s[0].element_type, len(s[0].shape)) for name, s in (observed or {}).items() if s}
    analysis = Analysis(model, met)
    proved = Scope(analysis, model.graph, lambda: analysis.proved)
    yield from ObservedScope(proved, lambda: analysis.inferred, None, observed).with_nested()
    for function in model.functions:
        yield from ObservedScope(Scope(analysis, function, None), None).with_nested()


class ObservedScope(Scope):
    """One body of nodes, as it is likely to run. An answer may not hold for other inputs."""

    def __init__(
        self,
        proved: Scope,
        inferred: Callable[[], GraphProto] | None,
        outer: "ObservedScope | None" = None,
        observed: Observations | None = None,
    ) -> None:
        super().__init__(proved.analysis, proved.body, inferred, outer)
        self.proved, self.observed = proved, observed or {}
        self.has_fixed_inputs = self.analysis.has_fixed_inputs
        self._by_shapes: dict[str, Array | None] = {}

    def with_nested(self) -> Iterator["ObservedScope"]:
        for at, node in enumerate(self.body.node):
            if not graph.may_have_subgraphs(node):
                continue
            for number, body in enumerate(graph.subgraphs(node)):
                own, proved = (
                    partial(_subgraph, whole, at, number) if whole else None
                    for whole in (self._inferred, self.proved._inferred)
                )
                inner = Scope(self.analysis, body, proved, self.proved)
                yield from ObservedScope(inner, own, self).with_nested()
        yield self

    def is_rewritten(self, node: NodeProto, mark: str) -> bool:
        """Tell whether the rewrite with that mark has put nodes behind a result of `node`.

        A model from an earlier `fix` has one mark for all rewrites, which counts too.
        """
        pattern = rf"/dml-{re.escape(mark)}_*/\d+(/|$)|/dml_*/\d+$"
        return any(re.search(pattern, name) for name in node.output)

    def shape(self, name: str) -> Shape:
        ranks = {len(seen.shape) for seen in self.observations(name)}
        if self._type(name)[1] is None and len(ranks) == 1:
            return (None,) * ranks.pop()
        return super().shape(name)

    def sizes(self, name: str, rank: int | None = None) -> tuple[int | None, ...]:
        """Return the sizes that are fixed, or else those that every run showed."""
        seen = {each.shape for each in self.observations(name)}
        if len(seen) == 1 and not is_static(self._type(name)[1]):
            return seen.pop()
        return super().sizes(name, rank)

    def observations(self, name: str) -> Sequence[Observation]:
        return self.observed.get(name, ())

    def values_met(self, name: str) -> list[Array]:
        """Return a small value as a flat array: the only one, or else each that was observed."""
        if (value := self._fixed(name)) is not None:
            return [value.ravel()]
        return [np.array(s.values) for s in self.observations(name) if s.values is not None]

    def is_sized_by_data(self, name: str) -> bool:
        """Tell whether a value's size may follow from a count, such as that of detected boxes."""
        return name in self._sized_by_data and not is_static(self._type(name)[1])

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

    def is_empty(self, name: str) -> bool:
        """Tell whether the value is known to have no elements, or was observed to have none."""
        return any(0 in shape for shape in self.shapes_met(name))

    def is_fixed(self, name: str) -> bool:
        """Tell whether onnxruntime knows the value's shape before a run. Only then does it fuse."""
        return self.has_fixed_inputs or is_static(self._type(name)[1])

    def is_typed(self, name: str) -> bool:
        """Tell whether both the element type and the rank of a value are known."""
        with suppress(NotApplicable):
            return bool(self.element_type(name)) and self.rank(name) >= 0
        return False

    def is_ranked(self, name: str) -> bool:
        """Tell whether onnxruntime knows a value's rank before a run."""
        return self.tensor(name) is not None or name in self.analysis.ranked

    def shapes_met(self, name: str) -> Iterator[Shape]:
        """Yield the value's shapes as they were observed, and as it is inferred."""
        yield from (seen.shape for seen in self.observations(name))
        with suppress(NotApplicable):
            yield self.shape(name)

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
                value = np.array(sizes, np.int64) if is_static(sizes) else None
            self._by_shapes[name] = value
        return self._by_shapes[name]

    def _find_type(self, name: str) -> tuple[int, Shape | None]:
        """Return a value's type and shape. Slow inference is asked only for what is lacking."""
        if (tensor := self.tensor(name)) is not None:
            return tensor.data_type, tuple(tensor.dims)
        kind, shape = type_of(self._declared.get(name))
        if self._inferred and name in self._makers and not self._is_enough(shape):
            other_kind, other = type_of(self._inferred_values.get(name))
            if shape and other and len(shape) == len(other):
                pairs = zip(shape, other, strict=True)
                other = tuple(a if isinstance(a, int) or b is None else b for a, b in pairs)
            return kind or other_kind, shape if other is None else other
        if self._outer and name not in self._declared and name not in self._makers:
            return self._outer._type(name)
        return kind, shape

    def _is_enough(self, shape: Shape | None) -> bool:
        return is_static(shape) or not (shape is None or None in shape or self.has_fixed_inputs)

    @cached_property
    def _sized_by_data(self) -> set[str]:
        """Return the values whose size follows from data. A loop's counter is not data."""
        return flow.sized_by_data(self.body.node, self._is_data, self.is_main)


def _subgraph(whole: Callable[[], GraphProto], at: int, number: int) -> GraphProto:
    return [*graph.subgraphs(whole().node[at])][number]
