from onnx import NodeProto, TensorProto

from ..._model import graph
from ..._model.edit import Builder
from ..fault import KnownFault, Sample
from ..rewrites.parts import input_at, whole
from ..rule import Rewrite
from ..scope import Scope, require


def _watches(node: NodeProto, scope: Scope) -> list[str]:
    spared = scope.is_rewritten(node) or scope.element_type(node.input[0]) == TensorProto.FLOAT16
    return [name for name in node.input if name and input_at(node, 1) and not spared]


def _axis(node: NodeProto, scope: Scope) -> int:
    usual = [[graph.attribute(node, "axis", 1 if scope.opset < 20 else -2)]]
    require(axes := scope.values_met(node.input[2]) if input_at(node, 2) else usual)
    return int(axes[0][0])


def _matches(node: NodeProto, scope: Scope) -> bool:
    """A length that is a power of two takes another shader."""
    lengths = [
        int(each[0]) for each in scope.values_met(input_at(node, 1)) if _watches(node, scope)
    ]
    size = scope.sizes(node.input[0])[_axis(node, scope)] if lengths else None
    return any(size and length < size and length.bit_count() > 1 for length in lengths)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(_watches(node, scope))
    length = new.op("Cast", node.input[1], to=TensorProto.INT64)
    end, axis = new.op("Reshape", length, whole(new, [1])), whole(new, [_axis(node, scope)])
    node.input[0] = new.op("Slice", node.input[0], whole(new, [0]), end, axis)
    new.add_marked(node)


FAULT = KnownFault(
    id="dft-shorter-than-its-input",
    sentence="An fp32 DFT is wrong if dft_length cuts its input short, to no power of two.",
    effect="wrong",
    operators=("DFT",),
    matches=_matches,
    watches=_watches,
    only_if="its input is longer",
    rewrite=Rewrite("cut the input with a Slice first", _build),
    sample=Sample(
        """(float[1, 16, 2] x) => (float[1, 12, 2] y) <int64 length = {12}> {
        y = DFT <inverse = 1> (x, length) }""",
        opset=17,
    ),
    first_runtime="1.13.0",
)
