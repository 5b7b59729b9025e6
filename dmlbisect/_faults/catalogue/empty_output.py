import numpy as np

from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..kernels import is_computed_on_the_cpu, is_registered
from ..neighbours import maker_of
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, helper, require
from ..rewrites.parts import input_at, sizes_of

_WITH_AN_AXIS = ("Concat", "Conv", "Flatten", "Unsqueeze")


def _is_copied(name: str, scope: ObservedScope) -> bool:
    """Tell whether an output comes from the GPU."""
    if not (maker := scope.maker(name)) or maker.op_type in ("Shape", "Size"):
        return False
    return is_registered(maker, scope) and not is_computed_on_the_cpu(maker, scope)


def _is_filled(name: str, scope: ObservedScope) -> bool:
    """Tell whether a value has elements. A free size of an input counts as more than 0."""
    given = scope.analysis.input_sizes
    shapes = scope.shapes_met(name)
    return any(all(n and (isinstance(n, int) or n in given) for n in shape) for shape in shapes)


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    own = [name for name in node.output if scope.is_output(name) and _is_copied(name, scope)]
    if not own:
        return False
    copied = scope.remembered(_copied_outputs)
    if len(copied) < 2:
        return False
    if any(map(scope.is_empty, own)):
        others, sure = scope.remembered(_filled_outputs)
        return sure or (others and Perhaps("another output is not empty"))
    if not {*own}.isdisjoint(_stand_ins(node)):
        return True  # The branch is taken on every step but the first.
    return any(_may_be_empty(name, scope) for name in own) and Perhaps("that output is empty")


def _copied_outputs(scope: ObservedScope) -> list[str]:
    return [v.name for v in scope.analysis.model.graph.output if _is_copied(v.name, scope)]


def _filled_outputs(scope: ObservedScope) -> tuple[bool, bool]:
    """Tell whether a copied output may have elements, and whether one surely has."""
    others = [name for name in _copied_outputs(scope) if not scope.is_empty(name)]
    return bool(others), any(_is_filled(name, scope) for name in others)


def _may_be_empty(name: str, scope: ObservedScope) -> bool:
    """Tell whether a value may be empty although no input of the model is."""
    if scope.is_sized_by_data(name) or name in _stand_ins(scope.maker(name)):
        return True
    if not (cut := maker_of(name, scope, "Slice")):
        return False
    sizes, axes = scope.sizes(name), scope.constant(input_at(cut, 3))
    axes = graph.attribute(cut, "axes", range(len(sizes))) if axes is None else axes
    return any(sizes[axis] is None for axis in axes)


def _stand_ins(node: NodeProto | None) -> list[str]:
    """Return the results of an If for which a branch gives an empty constant, and none a scalar.

    A merged decoder does so for the encoder's keys and values, after its first step.
    """
    if not node or node.op_type != "If":
        return []
    branches = []
    for body in graph.subgraphs(node):
        makers = {name: each for each in body.node for name in each.output}
        branches.append([makers.get(value.name, NodeProto()) for value in body.output])
    return [
        name
        for name, *each in zip(node.output, *branches, strict=False)
        if any(map(_is_empty_constant, each)) and all(map(_gives_an_axis, each))
    ]


def _is_empty_constant(node: NodeProto) -> bool:
    return (tensor := graph.constant_of(node)) is not None and 0 in tensor.dims


def _gives_an_axis(node: NodeProto) -> bool:
    is_permuted = node.op_type == "Transpose" and graph.attribute(node, "perm")
    return bool(is_permuted) or node.op_type in _WITH_AN_AXIS or _is_empty_constant(node)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Pass each output that may be empty through a Compress, which only the CPU has."""
    require(scope.opset >= 9)
    outputs = [*filter(scope.is_output, node.output)]
    chosen = [name for name in _stand_ins(node) if name in outputs]
    chosen = chosen or [name for name in outputs if not all(scope.sizes(name))]
    require(names := {name: new.name() for name in chosen})
    node.output[:] = [names.get(name, name) for name in node.output]
    new.add(node)
    true = helper.make_tensor("true", TensorProto.BOOL, [1], [True])
    for result, source in names.items():
        rows = new.op("ConstantOfShape", sizes_of(new, source, [0]), value=true)
        new.op("Compress", source, rows, out=result, axis=0)


FAULT = KnownFault(
    sentence="If one output of a model is empty, the others are left unwritten.",
    effect="wrong",
    owner=InRuntime("src/ExecutionProvider.cpp", "ExecutionProviderImpl::CopyTensors"),
    operators=(),
    matches=_matches,
    fits=lambda scope: scope.is_main and len(scope.analysis.model.graph.output) > 1,
    rewrite=Rewrite("passed the output through a Compress, which runs on the CPU", _build),
    sample=Sample(
        "(float[0, 4] a, float[3] b) => (float[0, 4] y, float[3] z) { y = Tanh(a)  z = Tanh(b) }",
        values={"a": np.zeros((0, 4))},
    ),
    fixed_in_runtime="1.30.0",
)
