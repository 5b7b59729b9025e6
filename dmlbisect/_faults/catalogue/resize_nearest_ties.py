from collections.abc import Callable

import numpy as np

from ..._model.inputs.arrays import Array
from ..fault import KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.resampling import WRITTEN_OUT, coordinate_mode, inputs_of, is_of_the_old_kind

_ROUNDINGS: dict[bytes, Callable[[Array], Array]] = {
    b"floor": np.floor,
    b"ceil": np.ceil,
    b"round_prefer_floor": lambda place: np.ceil(place - 0.5),
    b"round_prefer_ceil": lambda place: np.floor(place + 0.5),
}
_OFFSETS = {b"align_corners": 0, b"asymmetric": 0, b"half_pixel": 0.5, b"pytorch_half_pixel": 0.5}
_LONGEST = 1 << 25
_NO_FRACTIONS = 1 << 22  # Past this place, fp32 has too few digits even for a whole factor.


def _tips(node: NodeProto, old: int, new: int, factor: float | None) -> bool:
    """Tell whether multiplying by the inverse scale, as DirectML does, picks another pixel."""
    corners, offset = coordinate_mode(node) == b"align_corners", _OFFSETS[coordinate_mode(node)]
    if old == new or min(old, new) < 2 or new > _LONGEST:
        return False
    at, span, steps = np.arange(new, dtype="f") + offset, old - corners, new - corners
    scale = np.float32(factor if factor and not corners else steps / span)
    right = at * span / steps if corners else at / scale
    rounded = _ROUNDINGS[graph.attribute(node, "nearest_mode", b"round_prefer_floor")]
    ours, theirs = (rounded(each - offset).clip(0, old - 1) for each in (right, at * (1 / scale)))
    return not np.array_equal(ours, theirs)


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    nearest = graph.attribute(node, "mode", b"nearest") == b"nearest"
    if not nearest or is_of_the_old_kind(node) or coordinate_mode(node) not in _OFFSETS:
        return False
    x, _, scales, sizes = inputs_of(node)
    factors = None if sizes else scope.constant(scales)
    corners = coordinate_mode(node) == b"align_corners"
    old = scope.sizes(x)
    new = scope.sizes(node.output[0], len(old))
    if factors is not None and not corners and not (factors % 1).any():
        is_long = max(filter(None, new), default=0) > _NO_FRACTIONS
        is_exact = all(int(factor).bit_count() == 1 for factor in factors)
        return is_long and not is_exact and Perhaps("fp32 rounds one of its millions of places")
    for n, axis in enumerate(graph.attribute(node, "axes", range(len(old)))):
        before, after = old[axis], new[axis]
        if before and after and _tips(node, before, after, None if factors is None else factors[n]):
            return True
    unknown = None in (*old[2:], *new[2:])
    return corners and unknown and Perhaps("the sizes put a place right between two pixels")


FAULT = KnownFault(
    sentence="A nearest Resize takes the other pixel for some places that lie right between two.",
    effect="wrong",
    owner="shader",
    operators=("Resize",),
    matches=_matches,
    rewrite=WRITTEN_OUT,
    sample=Sample("""(float[1, 2, 8, 8] x) => (float[1, 2, 3, 3] y) <int64[4] size = {1, 2, 3, 3}> {
        y = Resize <coordinate_transformation_mode = "align_corners", nearest_mode = "floor">
            (x, , , size) }"""),
)
