from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.transposed import WITH_PADS


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    wanted = graph.attribute(node, "output_shape", [])
    sizes = scope.sizes(node.input[0], 0)[2:] if wanted else ()
    return any(size and each < size for each, size in zip(wanted[::-1], sizes[::-1], strict=False))


FAULT = KnownFault(
    sentence="A ConvTranspose raises if its output_shape is smaller than its input.",
    effect="error",
    owner=InRuntime(
        "helper/OperatorHelper.cpp", "ConvolutionHelperBase::InitializeKernelAndShapesTransposed"
    ),
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("ConvTranspose",),
    matches=_matches,
    watches=lambda node, scope: [node.input[0]] if graph.attribute(node, "output_shape") else [],
    rewrite=WITH_PADS,
    sample=Sample("""(float[1, 1, 6] x, float[1, 1, 3] w) => (float[1, 1, 4] y) {
        y = ConvTranspose <output_shape = [4]> (x, w) }"""),
    second_opinion="NumPy",
)
