from ..fault import KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require
from ..shapes import shape_of


def _declared_ranks(name: str, scope: Scope) -> set[int]:
    shapes = map(shape_of, scope.declarations(name))
    return {len(shape) for shape in shapes if shape is not None}


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    for name in filter(scope.is_output, node.output):
        seen = scope.observations(name)
        shape = seen[0].shape if seen else scope.implied_shape(name)
        if shape is not None and _declared_ranks(name, scope) - {len(shape)}:
            return Perhaps("onnxruntime can't infer that rank")
    return False


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Declare the rank that the graph shows, with free sizes. A declaration changes no value."""
    ranks = {name: scope.rank(name) for name in node.output if _declared_ranks(name, scope)}
    require(false := [n for n, rank in ranks.items() if _declared_ranks(n, scope) != {rank}])
    for value in (value for name in false for value in scope.declarations(name)):
        del (dims := value.type.tensor_type.shape.dim)[:]
        for axis in range(ranks[value.name]):
            dims.add(dim_param=f"{value.name}_dim_{axis}")
    new.add(node)


FAULT = KnownFault(
    sentence="A node raises if an output has another rank than the model declares for it.",
    effect="error",
    owner="model",
    error="MLOperatorAuthorImpl.cpp(2844) ... 80070057",
    operators=("Reshape", "Squeeze"),
    matches=_matches,
    rewrite=Rewrite("declared the true rank of the result", _build),
    sample=Sample(
        "(float[N, 4] x) => (float[M] y) { s = Shape(x)  t = Tanh(x)  y = Reshape(t, s) }", opset=12
    ),
    second_opinion="NumPy",
)
