from ..fault import KnownFault, Sample
from ..nodes import NodeProto, ObservedScope
from ..rewrites import barriers

_RECURRENT = ("GRU", "LSTM", "RNN")


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    maker = scope.maker(node.input[0])
    if maker and maker.op_type == "Squeeze":
        maker = scope.maker(maker.input[0])
        return bool(maker and maker.op_type in _RECURRENT)
    return bool(maker and maker.op_type == "Conv" and scope.rank(maker.input[1]) == 3)


FAULT = KnownFault(
    sentence="A Transpose of a 1-D Conv, or of a squeezed LSTM, GRU or RNN, can be wrong.",
    effect="wrong",
    owner="directml",
    operators=("Transpose",),
    matches=_matches,
    rewrite=barriers.before(0),
    sample=Sample("""(float[3, 2, 6] x, float[1, 16, 6] w, float[1, 16, 4] r) => (float[2, 3, 4] y)
        <int64[1] one = {1}> {
        h = LSTM <hidden_size = 4> (x, w, r)  s = Squeeze(h, one)
        y = Transpose <perm = [1, 0, 2]> (s) }"""),
    measured_on=(("1.12.0", "1.15.1"),),
    last_good="1.10.1",
    fixed_in="1.12.1",
    report="https://github.com/microsoft/DirectML/issues/483",
)
