from onnx import NodeProto

from ..._model import graph
from ..fault import KnownFault, Sample
from ..rewrites import barriers
from ..scope import Scope


def _is_removed(node: NodeProto, scope: Scope) -> bool:
    """Tell whether onnxruntime removes the node before DirectML sees it."""
    if node.op_type == "Cast":
        return bool(scope.element_type(node.input[0]) in (0, graph.attribute(node, "to")))
    return node.op_type in ("Identity", "Dropout")


def _source(name: str, scope: Scope) -> str:
    while (node := scope.maker(name)) and _is_removed(node, scope):
        name = node.input[0]
    return name


def _readers(name: str, scope: Scope) -> list[NodeProto]:
    return [
        each
        for node in scope.readers(name)
        for each in (_readers(node.output[0], scope) if _is_removed(node, scope) else [node])
    ]


def _matches(node: NodeProto, scope: Scope) -> bool:
    switch = _source(node.input[0], scope)
    if not (split := scope.maker(switch)) or split.op_type != "Split":
        return False
    products = [each for each in _readers(node.output[0], scope) if each.op_type == "Mul"]
    factors = {_source(name, scope) for product in products for name in product.input}
    return bool(factors.intersection(split.output) - {switch})


FAULT = KnownFault(
    id="split-sigmoid-mul",
    sentence="In a fused graph, one part of a Split times the Sigmoid of another part is wrong.",
    effect="wrong",
    operators=("Sigmoid",),
    matches=_matches,
    rewrite=barriers.before(0),
    sample=Sample("""(float[1, 8, 16] x) => (float[1, 4, 16] y) {
        a, b = Split <axis = 1> (x)  s = Sigmoid(b)  y = Mul(a, s) }"""),
    measured_on=(("1.13.1", "1.17.3"), ("1.15.4", "1.24.4")),
    last_good="1.12.1",
)
