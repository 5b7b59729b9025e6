from ..conditions import FINITE, NOT_EMPTY, within_bits
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..neighbours import is_quantised_around, maker_of
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, require
from ..rewrites import barriers
from ..rewrites.parts import input_at, int64


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if node.op_type == "Conv":  # onnxruntime leaves it in floats if its input is signed.
        source = maker_of(node.input[0], scope, "DequantizeLinear")
        unsigned = source and scope.element_type(source.input[0]) == TensorProto.UINT8
        require(unsigned and is_quantised_around(node, scope))
    return scope.rank(node.input[3 if node.op_type == "QLinearConv" else 1]) == 5


def _centred(new: Builder, x: str, zero: str, axis: int) -> str:
    """Subtract a zero point, which is one number or has one for each element along `axis`."""
    x = new.op("Cast", x, to=TensorProto.FLOAT)
    if not zero:
        return x
    return new.op("Sub", x, _along(new, new.op("Cast", zero, to=TensorProto.FLOAT), axis))


def _along(new: Builder, vector: str, axis: int) -> str:
    return new.op("Reshape", vector, int64(new, [-1, *[1] * (4 - axis)]))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    if node.op_type == "Conv":
        barriers.before(0).build(node, scope, new)
        return
    require(scope.rank(node.input[0]) == 5)
    given, scaled = [input_at(node, slot) for slot in range(9)], node.op_type == "QLinearConv"
    x, w, x_zero, w_zero = (given[slot] for slot in ((0, 3, 2, 5) if scaled else range(4)))
    node.op_type = "Conv"
    node.input[:] = _centred(new, x, x_zero, 1), _centred(new, w, w_zero, 0)
    if given[8]:
        node.input.append(new.op("Cast", given[8], to=TensorProto.FLOAT))
    result = new.redirect(node)
    if scaled:
        real = new.op("Mul", node.output[0], _along(new, new.op("Mul", given[1], given[4]), 1))
        new.op("QuantizeLinear", real, given[6], given[7], out=result)
    else:
        new.op("Cast", node.output[0], out=result, to=TensorProto.INT32)


FAULT = KnownFault(
    sentence="An 8-bit convolution raises in three dimensions, also where it is written with "
    "QuantizeLinear and DequantizeLinear.",
    effect="error",
    owner=InRuntime("DmlOperatorQLinearConv.cpp", "DmlOperatorQLinearConv"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("Conv", "ConvInteger", "QLinearConv"),
    matches=_matches,
    rewrite=Rewrite(
        "computed the convolution in fp32", _build, (within_bits(24), FINITE, NOT_EMPTY)
    ),
    sample=Sample("""(uint8[1, 2, 3, 3, 3] x, uint8[2, 2, 2, 2, 2] w) => (int32[1, 2, 2, 2, 2] y) {
        y = ConvInteger(x, w) }"""),
)
