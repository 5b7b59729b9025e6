from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.transposed import WITH_PADS, spreads_of


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    return [node.input[0]] if graph.attribute(node, "output_shape") else []


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if not _watches(node, scope):
        return False
    spreads, upper = spreads_of(node, scope), graph.attribute(node, "auto_pad") == b"SAME_UPPER"
    for each in spreads:
        if left_out := each.reach - each.kernel + each.extra:
            if each.size is None:
                return True
            totals = max(each.surplus, 0), max(each.surplus - left_out, 0)
            if len({(total + (not upper)) // 2 for total in totals}) > 1 or each.dilation > 1:
                return True
    return len(spreads) > 2


FAULT = KnownFault(
    sentence="A ConvTranspose with output_shape is shifted if it has dilations or output_padding, "
    "and raises in three dimensions.",
    effect="wrong",
    owner=InRuntime(
        "helper/OperatorHelper.cpp", "ConvolutionHelperBase::InitializeKernelAndShapesTransposed"
    ),
    operators=("ConvTranspose",),
    matches=_matches,
    watches=_watches,
    rewrite=WITH_PADS,
    sample=Sample("""(float[1, 2, 4, 4] x, float[2, 3, 3, 3] w) => (float[1, 3, 9, 9] y) {
        y = ConvTranspose <strides = [2, 2], dilations = [2, 2], output_shape = [9, 9]>
            (x, w) }"""),
    second_opinion="NumPy",
)
