from ..fault import KnownFault, Sample
from ..nodes import graph
from ..rewrites.two_pixels import TWO_PIXELS, is_one_pixel

FAULT = KnownFault(
    sentence="A depthwise Conv is wrong if its result is a single pixel.",
    effect="wrong",
    owner="directml",
    operators=("Conv",),
    matches=lambda node, scope: graph.attribute(node, "group", 1) > 1 and is_one_pixel(node, scope),
    rewrite=TWO_PIXELS,
    keeps_pattern=True,
    sample=Sample("""(float[1, 4, 2, 2] x, float[4, 1, 2, 2] w) => (float[1, 4, 1, 1] y) {
        y = Conv <group = 4> (x, w) }"""),
    measured_on=(("1.8.0", "1.24.4"),),
    fixed_in="1.8.2",
    report="https://github.com/microsoft/DirectML/issues/234",
)
