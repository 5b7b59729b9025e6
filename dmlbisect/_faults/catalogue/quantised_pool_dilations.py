from ..fault import InRuntime, KnownFault, Sample
from ..neighbours import is_quantised_around
from ..nodes import graph
from ..rewrites import barriers

FAULT = KnownFault(
    sentence="An AveragePool between DequantizeLinear and QuantizeLinear raises if it has "
    "dilations, even of 1. So it does on the CPU, unless session.disable_quant_qdq is set.",
    effect="error",
    owner=InRuntime(
        "core/optimizer/qdq_transformer/selectors_actions/qdq_selectors.cc",
        "UnaryNodeGroupSelector::Check",
    ),
    error="Unrecognized attribute: dilations for operator QLinearAveragePool",
    operators=("AveragePool",),
    matches=lambda node, scope: (
        graph.attribute(node, "dilations") and is_quantised_around(node, scope)
    ),
    rewrite=barriers.before(0),
    sample=Sample(
        """(uint8[1, 2, 6, 6] x) => (uint8[1, 2, 4, 4] y) <float s = {0.1}, uint8 z = {3}> {
        d = DequantizeLinear(x, s, z)
        p = AveragePool <kernel_shape = [2, 2], dilations = [2, 2]> (d)
        y = QuantizeLinear(p, s, z) }""",
        opset=19,
    ),
    first_runtime="1.21.0",
    report="https://github.com/microsoft/onnxruntime/issues/26528",
)
