"""Frees the dimensions that a model declares falsely for a node's results."""

from collections.abc import Iterator

from onnx import ValueInfoProto

from ..nodes import Builder, NodeProto, ObservedScope, Scope, require
from ..rule import Rewrite
from ..shapes import shape_of


def false_dimensions(node: NodeProto, scope: ObservedScope) -> Iterator[tuple[str, int]]:
    """Yield each result and axis whose declared size is false."""
    if scope.has_fixed_inputs and not scope.observed:
        return
    for value in (value for name in node.output for value in scope.declarations(name)):
        declared = shape_of(value) or ()
        if not any(isinstance(size, int) for size in declared):
            continue
        seen = [s.shape for s in scope.observations(value.name) if len(s.shape) == len(declared)]
        for axis, (size, name) in enumerate(zip(declared, _names(value, scope), strict=True)):
            if isinstance(size, int) and (name or any(shape[axis] != size for shape in seen)):
                yield value.name, axis


def _names(value: ValueInfoProto, scope: Scope) -> list[str]:
    """Return for each declared axis the name of the input's dimension that it has, if any."""
    rank, implied = len(shape_of(value) or ()), scope.implied_shape(value.name) or ()
    free = scope.analysis.input_sizes
    names = [size if isinstance(size, str) and size in free else "" for size in implied]
    return names if len(names) == rank else [""] * rank


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Free each declared size that the graph does not prove. A declaration changes no value."""
    claims = []
    for value in (value for name in node.output for value in scope.declarations(name)):
        declared, dims = shape_of(value) or (), value.type.tensor_type.shape.dim
        proved = scope.sizes(value.name, len(declared))
        for axis, (size, name) in enumerate(zip(declared, _names(value, scope), strict=True)):
            if isinstance(size, int) and proved[axis : axis + 1] != (size,):
                claims.append((dims[axis], name or f"{value.name}_dim_{axis}"))
    require(claims)
    for dim, name in claims:
        dim.dim_param = name
    new.add(node)


FREED = Rewrite("freed the falsely declared dimensions of the result", _build)
