from ..._model.edit import drop_attribute
from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, TensorProto, require
from ..rewrites.parts import (
    cast_like,
    counting,
    input_at,
    int64,
    set_input,
    sizes_of,
    sliced,
    typed,
    up_to,
)
from ..rewrites.spectra import is_inverse_of_real, usual_axis


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """A bin counts once for itself, unless a mirror image takes its place, and once for its own.

    The CPU mirrors all but the first, and the last only for an odd length. It takes no length
    below the number of bins.
    """
    require(is_inverse_of_real(node))
    x, rank, given = node.input[0], scope.rank(node.input[0]), input_at(node, 2)
    fed = scope.constant(given) if given else None
    require(not given or fed is not None, "its axis is fed")
    axis = (usual_axis(node, scope) if fed is None else int(fed.item())) % rank
    zero, one, two = (int64(new, [n]) for n in range(3))
    last = new.op("Sub", bins := sizes_of(new, x, [axis]), one)
    length = new.op("Mul", last, two)
    if input_at(node, 1):
        length = new.op("Reshape", new.op("Cast", node.input[1], to=TensorProto.INT64), one)
    end, at = new.op("Add", last, new.op("Mod", length, two)), counting(new, scope, bins)

    def is_mirrored(place: str) -> str:
        inside = new.op("And", new.op("Less", zero, place), new.op("Less", place, end))
        return cast_like(new, scope, inside, x)

    more = new.op("Sub", is_mirrored(at), is_mirrored(new.op("Sub", length, at)))
    counts = new.op("Add", more, typed(new, scope, 1, x))
    along = int64(new, [-1] + [1] * (rank - axis - 1))
    node.input[0] = new.op("Mul", x, new.op("Reshape", counts, along))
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
    matches=lambda node, scope: is_inverse_of_real(node),
    rewrite=Rewrite(
        "took the real part of a whole inverse DFT", _build, (FINITE, NO_OVERFLOW, NOT_EMPTY)
    ),
    sample=Sample(
        """(float[2, 5, 2] x) => (float[2, 8, 1] y) { y = DFT <inverse = 1, onesided = 1> (x) }""",
        opset=17,
    ),
    measured_on=(("1.15.4", "1.30.0"),),
    first_runtime="1.25.0",
)
