from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites.parts import input_at


def _is_unused(node: NodeProto, scope: Scope) -> bool:
    crops = graph.attribute(node, "coordinate_transformation_mode") == b"tf_crop_and_resize"
    return scope.opset >= 11 and bool(input_at(node, 1)) and not crops


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if not (_is_unused(node, scope) and any(count := scope.sizes(node.input[1], 1))):
        return False
    if graph.attribute(node, "axes"):
        return True
    scales = scope.sizes(node.input[2], 1) if input_at(node, 2) else ()
    return any(size and count != (2 * size,) for size in scales)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(_is_unused(node, scope))
    node.input[1] = "" if scope.opset >= 13 else new.constant([])
    new.add(node)


FAULT = KnownFault(
    sentence="A Resize raises on a roi that it does not use, if that lacks some axes. With "
    "axes, it may crash instead.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "ResizeHelper::Initialize"),
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("Resize",),
    matches=_matches,
    rewrite=Rewrite("dropped the roi", _build),
    sample=Sample("""(float[1, 1, 3, 3] x) => (float[1, 1, 6, 6] y)
        <float[1] roi = {0}, float[4] scales = {1, 1, 2, 2}> {
        y = Resize(x, roi, scales) }"""),
    second_opinion="NumPy",
)
