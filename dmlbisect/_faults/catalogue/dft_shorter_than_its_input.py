from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, require
from ..rewrites.parts import input_at, int64
from ..rewrites.spectra import axes_met, dft_axis


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    spared = scope.element_type(node.input[0]) == TensorProto.FLOAT16
    return [name for name in node.input if name and input_at(node, 1) and not spared]


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    """Match a length that cuts the input short. A power of two takes another shader."""
    lengths = [
        int(each[0]) for each in scope.values_met(input_at(node, 1)) if _watches(node, scope)
    ]
    axes = axes_met(node, scope) if lengths else []
    size = scope.sizes(node.input[0])[axes[0]] if axes else None
    return any(size and length < size and length.bit_count() > 1 for length in lengths)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(input_at(node, 1))
    length = new.op("Cast", node.input[1], to=TensorProto.INT64)
    end, axis = new.op("Reshape", length, int64(new, [1])), dft_axis(node, scope, new)
    node.input[0] = new.op("Slice", node.input[0], int64(new, [0]), end, axis)
    new.add_marked(node)


FAULT = KnownFault(
    sentence="An fp32 DFT is wrong if dft_length cuts its input short, to no power of two.",
    effect="wrong",
    owner=InRuntime("DmlDFT.h", "GpuDFTOperator::PrepareDFT"),
    operators=("DFT",),
    matches=_matches,
    watches=_watches,
    only_if="its input is longer",
    rewrite=Rewrite("cut the input with a Slice first", _build),
    keeps_pattern=True,
    sample=Sample(
        """(float[1, 16, 2] x) => (float[1, 12, 2] y) <int64 length = {12}> {
        y = DFT <inverse = 1> (x, length) }""",
        opset=17,
    ),
    first_runtime="1.13.0",
)
