"""Finds the nodes that are next to each other once onnxruntime has tidied the graph."""

from itertools import islice

from onnx import NodeProto

from .._model import graph
from .scope import Scope

_ACTIVATIONS = ("Relu", "LeakyRelu", "Elu", "HardSigmoid", "Selu", "Sigmoid", "Softplus")
ACTIVATIONS: tuple[str, ...] = (*_ACTIVATIONS, "Softsign", "Tanh", "ThresholdedRelu")
_NORMALISATIONS = ("BatchNormalization", "InstanceNormalization", "MeanVarianceNormalization")
# For each operator: the activations that onnxruntime's provider fuses into it.
_FUSED = dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "MatMul", *_NORMALISATIONS), ACTIVATIONS)
_FUSED |= dict.fromkeys(("Add", "Sum"), ACTIVATIONS[:2])
_UNARY = "Abs Ceil Celu Clip Erf Exp Floor Log Neg Reciprocal Round Shrink Sign Sqrt"
_ANGLES = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan"
_BINARY = "Add Div Max Min Mul Pow PRelu Sub Sum"
UNARY = (*ACTIVATIONS, *_UNARY.split(), *_ANGLES.split())  # They take each element on its own.
_IN_PLACE = (*UNARY, *_BINARY.split(), "CumSum")


def is_removed(node: NodeProto, scope: Scope) -> bool:
    """Tell whether onnxruntime removes the node before DirectML sees it."""
    if node.op_type == "Cast":
        return bool(scope.element_type(node.input[0]) in (0, graph.attribute(node, "to")))
    return node.op_type in ("Identity", "Dropout")


def names_of(name: str, scope: Scope) -> list[str]:
    """Return the names that a value has on its way through removed nodes, the latest first."""
    names = [name]
    while (node := scope.maker(names[-1])) and is_removed(node, scope):
        names.append(node.input[0])
    return names


def source_of(name: str, scope: Scope) -> str:
    return names_of(name, scope)[-1]


def maker_of(name: str, scope: Scope, *operators: str) -> NodeProto | None:
    """Return the node that computes the value, if it is one of `operators`."""
    node = scope.maker(source_of(name, scope))
    return node if node and node.op_type in operators else None


def readers_of(name: str, scope: Scope) -> list[NodeProto]:
    return scope.remembered(_readers_of, name)


def _readers_of(name: str, scope: Scope) -> list[NodeProto]:
    pending, found = [name], []
    for each in pending:
        for node in scope.readers(each):
            if is_removed(node, scope):
                pending.append(node.output[0])
            else:
                found.append(node)
    return found


def only_reader(name: str, scope: Scope) -> NodeProto | None:
    """Return the one node that reads a value's contents, unless the value is an output too."""
    readers = [*islice((n for n in readers_of(name, scope) if n.op_type != "Shape"), 2)]
    return readers[0] if len(readers) == 1 and not scope.is_output(name) else None


def overwriter_of(name: str, scope: Scope) -> NodeProto | None:
    """Return the node whose result DirectML may put in the value's own memory."""
    node = only_reader(name, scope)
    once = node is not None and len({*node.input}) == len(node.input)
    return node if node and once and node.op_type in _IN_PLACE else None


def fused_into(activation: NodeProto, scope: Scope) -> NodeProto | None:
    """Return the node that an activation becomes a part of, if there is one."""
    node = scope.maker(source_of(activation.input[0], scope))
    if not node or activation.op_type not in _FUSED.get(_operator_after_folding(node, scope), ()):
        return None
    plain = node.op_type != "Sum" or len(node.input) == 2
    return node if plain and len(readers_of(node.output[0], scope)) == 1 else None


def _operator_after_folding(node: NodeProto, scope: Scope) -> str:
    """Return Gemm or Conv for a bias or a factor that is folded into one, or else the operator."""
    if node.op_type not in ("Add", "Mul"):
        return node.op_type
    a, b = node.input
    if maker_of(a, scope, "Conv") and only_reader(a, scope) and not scope.from_data(b):
        sizes = scope.sizes(b, 0)
        by_channel = len(sizes) == len(scope.sizes(a, 0)) - 1 and {*sizes[1:]} == {1}
        if by_channel or (node.op_type == "Mul" and not sizes):
            return "Conv"
    for name in node.input if node.op_type == "Add" else ():
        product = maker_of(name, scope, "MatMul") if only_reader(name, scope) else None
        if product and all(len(scope.sizes(each, 0)) == 2 for each in product.input):
            return "Gemm"
    return node.op_type


def is_quantised_around(node: NodeProto, scope: Scope) -> bool:
    """Tell whether onnxruntime makes one 8-bit operator of the node and its neighbours."""
    readers = [each.op_type for each in readers_of(node.output[0], scope)]
    if readers != ["QuantizeLinear"] or scope.is_output(node.output[0]):
        return False
    return all(maker_of(name, scope, "DequantizeLinear") for name in node.input if name)


def is_fused_product(node: NodeProto, scope: Scope) -> bool:
    """Tell whether onnxruntime fuses a MatMul with a factor beside it, or a Transpose before it."""
    if node.op_type != "MatMul":
        return node.op_type == "FusedMatMul"
    readers = [] if scope.is_output(node.output[0]) else readers_of(node.output[0], scope)
    around = [maker_of(name, scope, "Div", "Mul", "Transpose") for name in node.input]
    around += readers if len(readers) == 1 and readers[0].op_type != "Transpose" else []
    return any(each.op_type == "Transpose" or is_scaling(each, scope) for each in around if each)


def is_scaling(node: NodeProto, scope: Scope) -> bool:
    factors = map(scope.constant, node.input if node.op_type in ("Div", "Mul") else ())
    return any(factor is not None and factor.size == 1 for factor in factors)


def is_needed_for(node: NodeProto, later: NodeProto, scope: Scope) -> bool:
    """Tell whether `later` can run only after `node`."""
    pending, seen = [later], set[str]()
    for each in pending:
        for name in {*each.input} - seen:
            seen.add(name)
            if (maker := scope.maker(name)) and maker.output[0] == node.output[0]:
                return True
            pending += [maker] if maker and scope.position(maker) > scope.position(node) else []
    return False
