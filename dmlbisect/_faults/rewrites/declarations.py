"""Frees the dimensions that a model declares falsely for a node's results."""

from collections.abc import Iterator

from onnx import NodeProto, ValueInfoProto

from ..._model.edit import Builder
from ..rule import Rewrite
from ..scope import Scope, require
from ..shapes import shape_of


def false_dimensions(node: NodeProto, scope: Scope) -> Iterator[tuple[ValueInfoProto, int, str]]:
    """Yield each declaration and axis whose fixed size is false, with the axis's name if known."""
    if scope.has_fixed_inputs and not scope.analysis.observed:
        return
    for value in (value for name in node.output for value in scope.declarations(name)):
        declared = shape_of(value) or ()
        if not any(isinstance(size, int) for size in declared):
            continue
        implied = scope.implied_shape(value.name) or ()
        implied = implied if len(implied) == len(declared) else (None,) * len(declared)
        seen = [s.shape for s in scope.observations(value.name) if len(s.shape) == len(declared)]
        for axis, (size, true) in enumerate(zip(declared, implied, strict=True)):
            name = true if isinstance(true, str) and true in scope.analysis.input_sizes else ""
            if isinstance(size, int) and (name or any(shape[axis] != size for shape in seen)):
                yield value, axis, name


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(found := list(false_dimensions(node, scope)))
    for value, axis, name in found:
        value.type.tensor_type.shape.dim[axis].dim_param = name or f"{value.name}_dim_{axis}"
    new.add(node)


FREED = Rewrite("freed the falsely declared dimensions of the result", _build)
