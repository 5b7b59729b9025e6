"""The usual forms in plain operators whose inner values leave the range of fp16."""

from collections.abc import Callable
from dataclasses import dataclass

from onnx import NodeProto, TensorProto

from .observed import ObservedScope
from .scope import Scope

Form = list[NodeProto]  # from the node that may leave the range, to the one that is back in it

_LONGEST = 8
_MOVING = ("Cast", "Expand", "Identity", "Reshape", "Unsqueeze")
_SUMMING = ("Add", "Clip", "Div", "GlobalAveragePool", "Max", "Mul", "ReduceMean", "ReduceSum")
_SCALING = ("Add", "Div", "Max", "Mul", "Sub", "Where")


@dataclass(frozen=True)
class Overflowing:
    """The matcher of a fault that lies in one kind of form."""

    find: Callable[[Scope], list[Form]]
    watched: Callable[[Form], list[str]]  # the values that `is_loud` looks at
    is_loud: Callable[[Form, ObservedScope], bool]

    def forms(self, scope: ObservedScope) -> list[Form]:
        return scope.remembered(self.find)

    def matches(self, node: NodeProto, scope: ObservedScope) -> bool:
        return not scope.remembered(self._at_risk).isdisjoint(node.output)

    def watches(self, node: NodeProto, scope: ObservedScope) -> list[str]:
        return scope.remembered(self._watched_by_start).get("".join(node.output[:1]), [])

    def _watched_by_start(self, scope: ObservedScope) -> dict[str, list[str]]:
        return {form[0].output[0]: self.watched(form) for form in self.forms(scope)}

    def _at_risk(self, scope: ObservedScope) -> set[str]:
        """Return the nodes of all the forms if one is loud, since the same values pass them all."""
        forms = self.forms(scope)
        return results_of(forms) if any(self.is_loud(form, scope) for form in forms) else set()


def squares_in(scope: Scope) -> list[Form]:
    """Return each way from a square to the root of its sum, as in a norm or a length."""

    def is_root(node: NodeProto) -> bool:
        return node.op_type == "Sqrt" or _is_power(node, scope, 0.5, -0.5)

    def is_square(node: NodeProto) -> bool:
        is_own_product = node.op_type == "Mul" and node.input[0] == node.input[1]
        return is_own_product or node.op_type == "ReduceSumSquare" or _is_power(node, scope, 2)

    starts = (node for node in scope.body.node if is_square(node) and _reads_half(node, scope))
    return [*filter(None, (_way(n, scope, (*_MOVING, *_SUMMING), is_root) for n in starts))]


def scores_in(scope: Scope) -> list[Form]:
    """Return each way from a product of queries and keys to its Softmax."""
    if not any(node.op_type == "Softmax" for node in scope.body.node):
        return []
    products = (node for node in scope.body.node if node.op_type == "MatMul")
    starts = (n for n in products if len(scope.from_data(*n.input)) == 2 and _reads_half(n, scope))
    ways = (_way(n, scope, (*_MOVING, *_SCALING), lambda n: n.op_type == "Softmax") for n in starts)
    return [*filter(None, ways)]


def results_of(forms: list[Form]) -> set[str]:
    return {node.output[0] for form in forms for node in form}


def _way(
    start: NodeProto, scope: Scope, passed: tuple[str, ...], is_end: Callable[[NodeProto], bool]
) -> Form:
    ways = [[start]]
    for way in ways:
        for reader in scope.readers(way[-1].output[0]):
            if is_end(reader):
                return [*way, reader]
            if reader.op_type in passed and len(way) < _LONGEST:
                ways.append([*way, reader])
    return []


def _is_power(node: NodeProto, scope: Scope, *exponents: float) -> bool:
    value = scope.constant(node.input[1]) if node.op_type == "Pow" else None
    return value is not None and value.size == 1 and value.item() in exponents


def _reads_half(node: NodeProto, scope: Scope) -> bool:
    is_half = scope.analysis.element_types.get(node.input[0]) == TensorProto.FLOAT16
    return is_half and bool(scope.from_data(node.input[0]))
