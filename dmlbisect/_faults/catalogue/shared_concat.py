from onnx import NodeProto

from ..._model.types import FLOATS
from ..fault import KnownFault, Perhaps, Sample
from ..neighbours import ACTIVATIONS, is_needed_for, readers_of, source_of
from ..rewrites import barriers
from ..scope import Scope

_UNARY = "Abs Ceil Clip Cos Erf Exp Floor Log Neg Reciprocal Round Sign Sin Sqrt"
_ELEMENTWISE = (*ACTIVATIONS, *_UNARY.split(), "Add", "Div", "Max", "Min", "Mul", "Pow", "Sub")


def _matches(node: NodeProto, scope: Scope) -> object:
    """DirectML keeps the parts inside the whole, and then overwrites the whole."""
    readers = readers_of(whole := node.output[0], scope)
    if len(readers) != 1 or readers[0].op_type not in _ELEMENTWISE or scope.is_output(whole):
        return False
    twice = len({*readers[0].input}) < len(readers[0].input)
    if twice or scope.is_rewritten(node) or scope.element_type(whole) not in FLOATS:
        return False
    for part in {source_of(name, scope) for name in scope.from_data(*node.input)}:
        others = [each for each in readers_of(part, scope) if each.output[0] != whole]
        late = (each.op_type != "Shape" and not is_needed_for(each, node, scope) for each in others)
        if scope.maker(part) and (scope.is_output(part) or any(late)):
            return Perhaps("the shapes are fixed, and DirectML runs that other node later")
    return False


FAULT = KnownFault(
    id="concat-shared-part",
    sentence="In a fused graph, an elementwise node after a Concat overwrites a part that another "
    "node still has to read.",
    effect="wrong",
    operators=("Concat",),
    matches=_matches,
    rewrite=barriers.after(barriers.MAXIMUM),
    sample=Sample("""(float[1, 2, 4] x, float[1, 1, 4] k) => (float[1, 3, 4] y, float[1, 2, 4] z) {
        t = Tanh(x)  c = Concat <axis = 1> (t, k)  y = Relu(c)  z = Sigmoid(t) }"""),
)
