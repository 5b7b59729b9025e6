from ..fault import KnownFault, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.two_pixels import TWO_PIXELS, is_one_pixel, pads_of


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    sizes, kernel = (scope.sizes(name, 0)[2:] for name in node.input[:2])
    if sizes != kernel or graph.attribute(node, "group", 1) > 1 or not is_one_pixel(node, scope):
        return False
    steps = graph.attribute(node, "dilations", [1] * len(kernel))
    spread = any(step > 1 and size != 1 for step, size in zip(steps, kernel, strict=True))
    before = pads_of(node, scope)[: len(kernel)]
    only_padding = any(size and pad >= size for pad, size in zip(before, kernel, strict=True))
    return spread or (any(before) and not only_padding)


FAULT = KnownFault(
    sentence="A Conv ignores its pads and dilations if its kernel is as large as its input and its "
    "result is a single pixel.",
    effect="wrong",
    owner="directml",
    operators=("Conv",),
    matches=_matches,
    rewrite=TWO_PIXELS,
    keeps_pattern=True,
    sample=Sample("""(float[1, 4, 3, 3] x, float[2, 4, 3, 3] w) => (float[1, 2, 1, 1] y) {
        y = Conv <pads = [1, 1, 1, 1], strides = [3, 3]> (x, w) }"""),
)
