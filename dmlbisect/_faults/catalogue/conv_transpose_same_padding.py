from ..fault import InRuntime, KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.transposed import WITH_PADS, spreads_of


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    """Tell whether a Conv's formula for the padding, which onnxruntime uses, gives another one."""
    same = b"SAME" in graph.attribute(node, "auto_pad", b"")
    if not same or graph.attribute(node, "output_shape"):
        return False
    spreads = spreads_of(node, scope)
    for each in spreads:
        rest = (each.size or 0) % each.stride or each.stride
        if each.extra or (each.size and max(each.reach - rest, 0) != each.surplus):
            return True
    unknown = any(each.size is None and each.stride > 1 for each in spreads)
    return unknown and Perhaps("a size is no multiple of its stride", "wrong")


FAULT = KnownFault(
    sentence="A ConvTranspose with auto_pad raises, or gives too small a result, if a size is no "
    "multiple of its stride.",
    effect="error",
    owner=InRuntime(
        "helper/OperatorHelper.cpp", "ConvolutionHelperBase::InitializeKernelAndShapesTransposed"
    ),
    error="MLOperatorAuthorImpl.cpp(2853) ... 80070057",
    operators=("ConvTranspose",),
    matches=_matches,
    rewrite=WITH_PADS,
    sample=Sample("""(float[1, 2, 7, 7] x, float[2, 3, 3, 3] w) => (float[1, 3, 14, 14] y) {
        y = ConvTranspose <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, w) }"""),
)
