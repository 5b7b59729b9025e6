from dataclasses import replace

from ..conditions import NOT_EMPTY
from ..fault import InRuntime, KnownFault, Perhaps, Sample
from ..neighbours import only_reader
from ..nodes import NodeProto, ObservedScope
from ..rewrites import barriers


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    cast = only_reader(node.output[0], scope)
    scaling = only_reader(cast.output[0], scope) if cast and cast.op_type == "Cast" else None
    if not (scaling and scaling.op_type == "Mul") or all(map(scope.is_ranked, node.input[:2])):
        return False
    # onnxruntime also infers shapes through its own operators.
    return None in scope.analysis.input_sizes or Perhaps("onnxruntime can't infer that rank either")


FAULT = KnownFault(
    sentence="Making a session crashes if a MatMulInteger is cast and scaled, and the rank of one "
    "of its factors can't be inferred.",
    effect="crash",
    owner=InRuntime("core/optimizer/matmul_integer_to_float.cc", "CheckMatMulLargeTensors"),
    operators=("MatMulInteger",),
    matches=_matches,
    rewrite=replace(barriers.after(), conditions=(NOT_EMPTY,)),
    is_in_session=True,
    sample=Sample(
        """(float[N, 4] x, uint8[4, 2] w) => (float[N, 2] y) <float s = {0.01}> {
        n = Shape(x)  t = Tanh(x)  r = Reshape(t, n)  q, scale, zero = DynamicQuantizeLinear(r)
        i = MatMulInteger(q, w, zero)  f = Cast <to = 1> (i)
        both = Mul(scale, s)  y = Mul(f, both) }""",
        opset=12,
    ),
    first_runtime="1.21.0",
)
