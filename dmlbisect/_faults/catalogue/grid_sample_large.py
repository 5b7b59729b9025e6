import math
from dataclasses import replace

import numpy as np

from ..fault import InRuntime, KnownFault, Perhaps, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require
from ..rewrites.pieces import IN_PIECES, USUAL_COUNT, in_pieces

_MOST_POINTS = 2**23
_LARGEST_BATCH = 64  # A grid that only a larger batch takes past the limit gives no finding.


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    require(len(sizes := scope.sizes(grid := node.input[1], 4)) == 4)
    batch, *picture = sizes[:3]
    if (fixed := math.prod(n for n in sizes[:3] if n is not None)) > _MOST_POINTS:
        return True
    if not fixed or scope.is_rewritten(node, "grid-sample-large") or scope.is_sized_by_data(grid):
        return False
    is_large = batch is None and fixed * _LARGEST_BATCH > _MOST_POINTS
    if not (is_large or picture == [None, None]):
        return False
    free = [n for n in scope.known_shape(grid) or [None] if not isinstance(n, int)][:3]
    if None not in free and scope.analysis.input_sizes.issuperset(free):
        return Perhaps(f"{' x '.join(map(str, free))} is above {_MOST_POINTS // fixed:,}")
    return Perhaps(f"it samples over {_MOST_POINTS:,} pixels, as two frames of 3840 x 2160 have")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    sizes = scope.sizes(node.input[1])[:3]
    points = math.prod(n for n in sizes if n is not None)
    needed = points // _MOST_POINTS + 1
    in_pieces(node, scope, new, max(needed, USUAL_COUNT if None in sizes else 2))


FAULT = KnownFault(
    sentence="GridSample is wrong past 2^23 pixels of its result, counted over the batch.",
    effect="wrong",
    owner=InRuntime("Shaders/grid_sample.hlsl", "FetchGridVector", inferred=True),
    operators=("GridSample",),
    matches=_matches,
    rewrite=replace(
        IN_PIECES, words="cut the grid into pieces, eight if its size is free", build=_build
    ),
    sample=Sample(
        """(float[1, 1, 4, 4] x, float[1, 1, 3000, 2] across, float[1, 2800, 1, 2] down)
        => (float[1, 1, 1, 3000] y) <int64[1] last = {-1}> {
        grid = Add(across, down)  all = GridSample(x, grid)  y = Gather <axis = 2> (all, last) }""",
        opset=16,
        values={
            "across": np.sin(np.arange(6000).reshape(1, 1, 3000, 2)) / 2,
            "down": np.cos(np.arange(5600).reshape(1, 2800, 1, 2)) / 2,
        },
    ),
    second_opinion="DirectML itself, on the same points in smaller grids",
    first_runtime="1.15.0",
)
