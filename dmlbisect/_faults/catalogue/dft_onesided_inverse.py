from ..._model.edit import drop_attribute
from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rewrites.parts import (
    cast_like,
    counting,
    input_at,
    int64,
    set_input,
    sizes_of,
    sliced,
    up_to,
)
from ..rewrites.spectra import usual_axis


def _matches(node: NodeProto, scope: Scope) -> object:
    return graph.attribute(node, "inverse") and graph.attribute(node, "onesided")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Each bin counts twice, for its mirror image, but for the first and the one in the middle."""
    x, rank, given = node.input[0], scope.rank(node.input[0]), input_at(node, 2)
    fed = scope.constant(given) if given else None
    require(not given or fed is not None, "its axis is fed")
    axis = (usual_axis(node, scope) if fed is None else int(fed.item())) % rank
    one, two = int64(new, [1]), int64(new, [2])
    length = new.op("Mul", new.op("Sub", sizes_of(new, x, [axis]), one), two)
    if input_at(node, 1):
        length = new.op("Reshape", new.op("Cast", node.input[1], to=TensorProto.INT64), one)
    half = up_to(new, x, new.op("Add", new.op("Div", length, two), one), axis)
    twice = new.op("Mul", counting(new, scope, sizes_of(new, half, [axis])), two)
    is_mirrored = new.op("And", new.op("Less", int64(new, 0), twice), new.op("Less", twice, length))
    counts = cast_like(
        new, scope, new.op("Where", is_mirrored, new.constant(2), new.constant(1)), x
    )
    along = int64(new, [-1] + [1] * (rank - axis - 1))
    node.input[0] = new.op("Mul", half, new.op("Reshape", counts, along))
    # One bin alone gives an empty result, for which no DFT can be asked.
    set_input(node, 1, new.op("Gather", new.op("Max", length, one), int64(new, 0)))
    drop_attribute(node, "onesided")
    result = new.redirect(node)
    sliced(new, scope, up_to(new, node.output[0], length, axis), ([0], [1]), [-1], out=result)


FAULT = KnownFault(
    sentence="An inverse DFT raises if it is onesided, as in PyTorch's export of irfft.",
    effect="error",
    owner=InRuntime("DmlDFT.h", "DFTShapeInferrer", inferred=True),
    error="MLOperatorAuthorImpl.cpp(2901) ... 80004005",
    operators=("DFT",),
    matches=_matches,
    rewrite=Rewrite(
        "took the real part of a whole inverse DFT", _build, (FINITE, NO_OVERFLOW, NOT_EMPTY)
    ),
    sample=Sample(
        """(float[2, N, 2] x) => (float[2, M, 1] y) { y = DFT <inverse = 1, onesided = 1> (x) }""",
        opset=17,
    ),
    measured_on=(("1.15.4", "1.30.0"),),
    first_runtime="1.25.0",
)
