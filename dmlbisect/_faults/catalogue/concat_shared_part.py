from ..._model.types import FLOATS
from ..fault import KnownFault, Perhaps, Sample
from ..neighbours import is_needed_for, overwriter_of, readers_of, source_of
from ..nodes import NodeProto, ObservedScope, TensorProto
from ..rewrites import barriers


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    """Match a Concat that is overwritten in place while another node may need one of its parts."""
    if not overwriter_of(whole := node.output[0], scope):
        return False
    if scope.element_type(whole) not in (*FLOATS, TensorProto.INT32, TensorProto.INT64):
        return False
    for part in {source_of(name, scope) for name in scope.from_data(*node.input)}:
        others = [each for each in readers_of(part, scope) if each.output[0] != whole]
        late = (each.op_type != "Shape" and not is_needed_for(each, node, scope) for each in others)
        if scope.maker(part) and (scope.is_output(part) or any(late)):
            return Perhaps("the shapes are fixed, and DirectML runs that other node later")
    return False


FAULT = KnownFault(
    sentence="In a fused graph, an elementwise node after a Concat overwrites a part that another "
    "node still has to read.",
    effect="wrong",
    owner="directml",
    operators=("Concat",),
    matches=_matches,
    rewrite=barriers.after(barriers.MAXIMUM),
    keeps_pattern=True,
    sample=Sample("""(float[1, 2, 4] x, float[1, 1, 4] k) => (float[1, 3, 4] y, float[1, 2, 4] z) {
        t = Tanh(x)  c = Concat <axis = 1> (t, k)  y = Relu(c)  z = Sigmoid(t) }"""),
)
