from ..._model.flow import Origin
from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..kernels import is_computed_on_the_cpu, is_registered
from ..neighbours import names_of
from ..nodes import Builder, NodeProto, ObservedScope, Scope


def _constant_outputs(node: NodeProto, scope: Scope) -> list[str]:
    """Return the node's inputs that are outputs too, and that onnxruntime folds to constants."""
    most = Origin.SHAPE if scope.analysis.has_fixed_inputs else Origin.CONSTANT
    folded = (name for name in node.input if scope.origin(name) <= most)
    return [name for name in folded if any(map(scope.is_output, names_of(name, scope)))]


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if not _constant_outputs(node, scope):
        return False
    if is_computed_on_the_cpu(node, scope) or not is_registered(node, scope):
        return False
    return scope.is_fixed(node.output[0]) or Perhaps("the session fixes the free dimensions")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Copy each constant with a Reshape, since onnxruntime would remove an Identity."""
    copies = {x: new.op("Reshape", x, new.op("Shape", x)) for x in _constant_outputs(node, scope)}
    node.input[:] = [copies.get(name, name) for name in node.input]
    new.add(node)


FAULT = KnownFault(
    sentence="With fixed shapes, a model raises if a node reads a constant that is also an output. "
    "Before onnxruntime 1.24, it is wrong instead.",
    effect="error",
    owner=InRuntime(
        "src/DmlGraphFusionTransformer.cpp", "DmlGraphFusionTransformer::ApplyImplHelper"
    ),
    error="Failed to find node output or a constant initializer producing output",
    operators=(),
    matches=_matches,
    fits=lambda scope: scope.has_constant_output,
    rewrite=Rewrite("gave the node its own copy of the constant", _build),
    sample=Sample("""(float[3, 2] x) => (float[3, 2] y, float[2] anchors) {
        anchors = Constant <value = float[2] {1, 2}> ()  y = Add(x, anchors) }"""),
)
