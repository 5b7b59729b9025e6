"""Writes an RNN or a GRU out as a Scan over its steps."""

from collections.abc import Callable, Sequence

from onnx import GraphProto

from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, helper, require
from ..rule import Rewrite
from .parts import counting, input_at, int64, joined, sizes_of, sliced, typed

_USUAL = {"RNN": [b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"]}
_PLAIN = {b"Relu", b"Sigmoid", b"Softplus", b"Softsign", b"Tanh"}  # They take no parameters.
_Activation = Callable[[int, str], str]


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    direction = graph.attribute(node, "direction", b"forward")
    backwards = {b"forward": [0], b"reverse": [1]}.get(direction, [0, 1])
    usual = _USUAL.get(node.op_type, [])
    names = graph.attribute(node, "activations") or usual * len(backwards)
    require(usual and scope.opset >= 9 and not graph.attribute(node, "layout"))
    require({*names} <= _PLAIN and graph.attribute(node, "hidden_size"))
    running = _running(node, scope, new)
    passes = [
        _pass(node, scope, new, running, side, reverse, names[side * len(usual) :])
        for side, reverse in enumerate(backwards)
    ]
    for result, axis, parts in zip(node.output, (1, 0), zip(*passes, strict=True), strict=False):
        if result:
            stacked = [scope.with_axes(new, "Unsqueeze", part, [axis]) for part in parts]
            new.op("Concat", *stacked, axis=axis, out=result)


def _running(node: NodeProto, scope: Scope, new: Builder) -> str:
    """Add the nodes that tell, for each step and each row, whether the sequence has not ended."""
    x = node.input[0]
    steps = scope.with_axes(new, "Unsqueeze", counting(new, scope, sizes_of(new, x, [0])), [1, 2])
    lengths = input_at(node, 4) or sizes_of(new, x, [0])
    ends = scope.with_axes(new, "Unsqueeze", lengths, [1])
    return new.op("Less", *(new.op("Cast", v, to=TensorProto.FLOAT) for v in (steps, ends)))


def _pass(
    node: NodeProto,
    scope: Scope,
    new: Builder,
    running: str,
    side: int,
    reverse: int,
    activations: Sequence[bytes],
) -> tuple[str, str]:
    """Return all states of one direction, and its last."""
    x, size = node.input[0], graph.attribute(node, "hidden_size")
    w, r, bias, first = (
        name and new.op("Gather", name, int64(new, side))
        for name in (input_at(node, slot) for slot in (1, 2, 3, 5))
    )
    zero, width = typed(new, scope, 0, x), size * (3 if node.op_type == "GRU" else 1)
    first = first or new.op("Expand", zero, joined(new, sizes_of(new, x, [1]), int64(new, [size])))
    bias = bias or new.op("Expand", zero, int64(new, [2 * width]))
    w_bias, r_bias = (sliced(new, scope, bias, ([n], [n + width]), [0]) for n in (0, width))
    inputs = new.op("Add", new.op("MatMul", x, new.op("Transpose", w)), w_bias)
    limit, r = graph.attribute(node, "clip"), new.op("Transpose", r)
    bounds = [typed(new, scope, sign * limit, x) for sign in (-1, 1)] if limit else []
    step = Builder(new.name())

    def activated(which: int, value: str) -> str:
        value = step.op("Min", step.op("Max", value, bounds[0]), bounds[1]) if bounds else value
        return step.op(activations[which].decode(), value)

    state, given, goes_on = step.name(), step.name(), step.name()
    following = _cell(node, scope, step, (state, given, r, r_bias), activated)
    results = [step.op("Where", goes_on, following, otherwise) for otherwise in (state, zero)]
    kind = scope.element_type(x)
    body = GraphProto(name="step", node=step.take())
    for name, element_type in ((state, kind), (given, kind), (goes_on, TensorProto.BOOL)):
        body.input.append(helper.make_tensor_value_info(name, element_type, None))
    body.output.extend(helper.make_tensor_value_info(name, kind, None) for name in results)
    last, states = new.name(), new.name()
    directions = {"scan_input_directions": [reverse] * 2, "scan_output_directions": [reverse]}
    scan = helper.make_node("Scan", [first, inputs, running], [last, states], new.name())
    attributes = {"body": body, "num_scan_inputs": 2, **directions}
    scan.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
    new.add(scan)
    if lengths := input_at(
        node, 4
    ):  # A sequence of no steps ends in zeros, whatever it began with.
        column = scope.with_axes(
            new, "Unsqueeze", new.op("Cast", lengths, to=TensorProto.BOOL), [1]
        )
        last = new.op("Where", column, last, zero)
    return states, last


def _cell(
    node: NodeProto, scope: Scope, step: Builder, values: Sequence[str], activated: _Activation
) -> str:
    state, given, r, r_bias = values
    size = graph.attribute(node, "hidden_size")

    def gate(value: str, number: int) -> str:
        return sliced(step, scope, value, ([number * size], [(number + 1) * size]), [1])

    def recurrent(value: str) -> str:
        return step.op("Add", step.op("MatMul", value, r), r_bias)

    both = step.op("Add", given, held := recurrent(state))
    if node.op_type == "RNN":
        return activated(0, both)
    update, reset = activated(0, gate(both, 0)), activated(0, gate(both, 1))
    if graph.attribute(node, "linear_before_reset"):
        kept = step.op("Mul", reset, gate(held, 2))
    else:
        kept = gate(recurrent(step.op("Mul", reset, state)), 2)
    fresh = activated(1, step.op("Add", gate(given, 2), kept))
    return step.op("Add", fresh, step.op("Mul", update, step.op("Sub", state, fresh)))


AS_A_SCAN = Rewrite("wrote the steps out as a Scan", _build, (FINITE, NO_OVERFLOW, NOT_EMPTY))
