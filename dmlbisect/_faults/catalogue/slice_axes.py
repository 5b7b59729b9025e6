from onnx import NodeProto

from ..._model.edit import Builder
from ..fault import KnownFault, Sample
from ..rewrites.parts import input_at, set_input, typed
from ..rule import Rewrite
from ..scope import Scope, require


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    (count,) = scope.sizes(starts := node.input[1], 1)
    require(count)
    set_input(node, 3, typed(new, scope, range(count or 0), starts))
    new.add(node)


FAULT = KnownFault(
    id="slice-steps-without-axes",
    sentence="A Slice raises if it has steps and no axes.",
    effect="error",
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("Slice",),
    matches=lambda node, scope: bool(input_at(node, 4)) and not input_at(node, 3),
    rewrite=Rewrite("gave the Slice its axes", _build),
    sample=Sample("""(float[6, 3] x) => (float[2, 3] y)
        <int64[1] start = {1}, int64[1] end = {5}, int64[1] step = {2}> {
        y = Slice(x, start, end, , step) }"""),
    report="https://github.com/microsoft/onnxruntime/issues/25252",
)
