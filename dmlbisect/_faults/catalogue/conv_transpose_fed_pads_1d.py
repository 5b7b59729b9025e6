from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rewrites.parts import END, input_at, int64, sliced


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Compute it with no pads, and cut them off."""
    require(scope.opset >= 10 and scope.rank(node.input[1]) == 3 and (pads := input_at(node, 2)))
    require(graph.attribute(node, "auto_pad", b"NOTSET") == b"NOTSET")
    node.domain, node.op_type, node.input[:] = "", "ConvTranspose", node.input[:2] + node.input[3:]
    result = new.redirect(node)
    start, cut = (sliced(new, scope, pads, each, [0]) for each in (([0], [1]), ([1], [END])))
    whole = sliced(new, scope, new.op("Shape", node.output[0]), ([2], [END]), [0])
    new.op("Slice", node.output[0], start, new.op("Sub", whole, cut), int64(new, [2]), out=result)


FAULT = KnownFault(
    sentence="ConvTransposeWithDynamicPads raises if it has one spatial dimension.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "InitializeKernelAndShapesTransposed", True),
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("ConvTransposeWithDynamicPads",),
    matches=lambda node, scope: scope.rank(node.input[1]) == 3,
    rewrite=Rewrite("used ConvTranspose, and cut the pads off its result", _build),
    sample=Sample("""(float[1, 1, N] x, float[1, 1, 3] w) => (float[1, 1, N] y)
        <int64[2] pads = {1, 1}> { y = com.microsoft.ConvTransposeWithDynamicPads(x, w, pads) }"""),
    second_opinion="NumPy",
)
