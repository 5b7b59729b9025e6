from ..fault import KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, require
from ..rewrites.parts import input_at, int64, typed

_LENGTHS = 4


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    return scope.from_data(input_at(node, _LENGTHS))


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    lengths = input_at(node, _LENGTHS)
    is_zero = any(0 in each for each in scope.values_met(lengths)) if lengths else False
    return is_zero or any(each.has_zeros for each in scope.observations(lengths))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 9 and input_at(node, _LENGTHS) and not graph.attribute(node, "layout"))
    filled = new.op("Cast", node.input[_LENGTHS], to=TensorProto.BOOL)
    filled, zero = (
        new.op("Reshape", filled, int64(new, [-1, 1])),
        typed(new, scope, 0, node.input[0]),
    )
    results = {name: new.name() for name in node.output if name}
    node.output[:] = [results.get(name, "") for name in node.output]
    new.add(node)
    for result, source in results.items():
        if scope.readers(result) or scope.is_output(result) or not scope.is_main:
            new.op("Where", filled, source, zero, out=result)


FAULT = KnownFault(
    sentence="A recurrent layer does not give zeros for a sequence of length 0.",
    effect="wrong",
    owner="unspecified",
    operators=("GRU", "LSTM", "RNN"),
    matches=_matches,
    watches=_watches,
    rewrite=Rewrite("gave zeros for each sequence of length 0", _build),
    keeps_pattern=True,
    sample=Sample(
        """(float[3, 2, 2] x, float[1, 8, 2] w, float[1, 8, 2] r)
        => (float[3, 1, 2, 2] y, float[1, 2, 2] h, float[1, 2, 2] c) <int32[2] lengths = {3, 0}> {
        y, h, c = LSTM <hidden_size = 2> (x, w, r, , lengths) }"""
    ),
    second_opinion="none, since ONNX does not say what such a sequence gives",
)
