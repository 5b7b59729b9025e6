import math

from ..fault import KnownFault, Perhaps, Rewrite, Sample
from ..neighbours import maker_of
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, require
from ..rewrites.parts import typed

_FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16}
_LARGEST_EPSILON = 0.01


def _may_be_zero(name: str, scope: Scope) -> bool:
    """Tell whether a value may hold a 0. One that has had an epsilon added is taken not to."""
    if (value := scope.constant(name)) is not None:
        return not value.all()
    terms = map(scope.constant, add.input if (add := maker_of(name, scope, "Add")) else ())
    return not any(t is not None and ((t > 0) & (t < _LARGEST_EPSILON)).all() for t in terms)


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    base, exponent = node.input
    if (value := scope.constant(exponent)) is not None and (value > 0).all():
        return []
    if not _may_be_zero(base, scope):
        return []
    types = {*map(scope.element_type, node.input)} - {TensorProto.INT32}
    return [base] if types and types <= _FLOATS else []


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    for base in _watches(node, scope):
        if scope.constant(base) is not None:
            return Perhaps("an exponent is not positive")
        return any(each.has_zeros for each in scope.observations(base))
    return False


def _infinity(new: Builder, scope: Scope, base: str, exponent: str) -> str:
    """Add the nodes that give the power of a base of 0, which has its sign for an odd exponent."""
    half = new.op("Mul", new.op("Cast", exponent, to=TensorProto.FLOAT), new.constant(0.5))
    rest = new.op("Sub", half, new.op("Floor", half))
    signed = new.op("Reciprocal", base)
    is_odd = new.op("Equal", rest, new.constant(0.5))
    return new.op("Where", is_odd, signed, typed(new, scope, math.inf, base))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 11)
    (base, exponent), result = node.input, new.redirect(node)
    power, zero = node.output[0], typed(new, scope, 0, exponent)
    if scope.element_type(base) in _FLOATS:
        at_zero = new.op("Equal", base, typed(new, scope, 0, base))
        pole = new.op("And", at_zero, new.op("Less", exponent, zero))
        power = new.op("Where", pole, _infinity(new, scope, base, exponent), power)
    one = typed(new, scope, 1, base)
    new.op("Where", new.op("Equal", exponent, zero), one, power, out=result)


FAULT = KnownFault(
    sentence="Pow gives 0 for 0 to the power of 0, and not 1, and for 0 to a negative power, and "
    "not infinity.",
    effect="wrong",
    owner="shader",
    operators=("Pow",),
    matches=_matches,
    watches=_watches,
    only_if="a base is 0 where its exponent is not positive",
    rewrite=Rewrite(
        "put in the results for those bases and exponents",
        _build,
    ),
    keeps_pattern=True,
    sample=Sample(
        """(float[3, 1] x) => (float[3, 4] y) <float[4] degrees = {0, 1, 2, 3}> {
        y = Pow(x, degrees) }""",
        values={"x": [[0.0], [0.5], [1.0]]},
    ),
)
