from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, require
from ..rewrites.parts import counting, input_at, int64, set_input


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(input_at(node, 1) and not input_at(node, 3))
    (count,) = scope.sizes(starts := node.input[1], 1)
    axes = int64(new, range(count)) if count else counting(new, scope, new.op("Shape", starts))
    require(kind := scope.element_type(starts))
    set_input(node, 3, new.op("Cast", axes, to=kind))
    new.add(node)


FAULT = KnownFault(
    sentence="A Slice raises if it has steps and no axes.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "SliceHelper::Initialize"),
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("Slice",),
    matches=lambda node, scope: bool(input_at(node, 4)) and not input_at(node, 3),
    rewrite=Rewrite("gave the Slice its axes", _build),
    sample=Sample("""(float[6, 3] x) => (float[2, 3] y)
        <int64[1] start = {1}, int64[1] end = {5}, int64[1] step = {2}> {
        y = Slice(x, start, end, , step) }"""),
    report="https://github.com/microsoft/onnxruntime/issues/25252",
)
