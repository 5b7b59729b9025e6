from ..fault import KnownFault, Perhaps, Rewrite, Sample
from ..neighbours import maker_of, readers_of
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites import barriers
from ..rewrites.parts import END, int64, sliced


def _has_one_weight(division: NodeProto, scope: Scope) -> bool:
    products = (each for each in readers_of(division.output[0], scope) if each.op_type == "Mul")
    return any(scope.sizes(name, 0) == (1,) for each in products for name in each.input)


def _is_over_one(node: NodeProto, scope: Scope) -> bool:
    x = node.input[0]
    if node.op_type == "Sub":  # onnxruntime fuses a normalisation that is written out.
        mean = maker_of(node.input[1], scope, "ReduceMean")
        if not (mean and mean.input[0] == x):
            return False
        readers = readers_of(node.output[0], scope)
        sizes, means = scope.sizes(x, 0), scope.sizes(mean.output[0], 0)
        wider = any(a and b and a != b for a, b in zip(sizes, means, strict=False))
        if wider or not any(each.op_type == "Pow" for each in readers):
            return False
        by_weight = any(_has_one_weight(each, scope) for each in readers)
        return means[-1:] == (1,) and (sizes[-1:] == (1,) or by_weight)
    if node.op_type == "InstanceNormalization":
        return {*scope.sizes(x, 0)[2:]} == {1}
    if {*scope.sizes(node.input[1], 1)} - {1} or any(node.output[1:]):
        return False
    return {*scope.sizes(x)[graph.attribute(node, "axis", -1) :]} <= {1, None}


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    signed = _is_over_one(node, scope) and not maker_of(node.input[0], scope, "Abs")
    return signed and Perhaps("an element is negative")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Drop the sign of a single element, which is 0 either way once its mean is taken off."""
    if node.op_type == "Sub":
        new.words = "put Neg(Neg(x)) after the mean, so that the nodes are not fused"
        barriers.before(1).build(node, scope, new)
        return
    require(not any(node.output[1:]))
    new.words = "dropped the sign of a single element"
    x, is_instance = node.input[0], node.op_type == "InstanceNormalization"
    axis = 2 if is_instance else graph.attribute(node, "axis", -1)
    sizes = sliced(new, scope, new.op("Shape", x), ([axis], [END]), [0])
    is_one = new.op("Equal", new.op("ReduceProd", sizes), int64(new, 1))
    node.input[0] = new.op("Where", is_one, new.op("Abs", x), x)
    new.add_marked(node)


FAULT = KnownFault(
    sentence="A normalisation over a single element gives NaN where that element is negative.",
    effect="wrong",
    owner="directml",
    operators=("InstanceNormalization", "LayerNormalization", "Sub"),
    matches=_matches,
    rewrite=Rewrite(
        "dropped the sign of a single element, or kept the nodes from being fused", _build
    ),
    keeps_pattern=True,
    sample=Sample(
        "(float[4, 1] x, float[1] w) => (float[4, 1] y) { y = LayerNormalization(x, w) }",
        opset=17,
        values={"x": [[1], [-1], [2], [-2]]},
    ),
    report="https://github.com/web-platform-tests/wpt/issues/43893",
)
