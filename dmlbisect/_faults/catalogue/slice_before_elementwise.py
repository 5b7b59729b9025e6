import math

import numpy as np

from ..fault import KnownFault, Perhaps, Sample
from ..kernels import is_registered
from ..neighbours import is_removed, maker_of, only_reader, overwriter_of, source_of
from ..nodes import NodeProto, ObservedScope, Scope, graph, helper, require
from ..rewrites import barriers
from ..scope import NotApplicable

_ALIGNMENT = 16  # DirectML copies a part that does not start at a multiple of these bytes.
_RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def _sizes(name: str, scope: Scope) -> list[int]:
    sizes = [size for size in scope.shape(name) if isinstance(size, int)]
    require(len(sizes) == scope.rank(name))
    return sizes


def _is_spare(name: str, scope: Scope) -> bool:
    """Tell whether DirectML computes the value into memory that only one node reads."""
    while only_reader(name, scope) and (maker := scope.maker(name)):
        if maker.op_type not in _RESHAPES and not is_removed(maker, scope):
            computed = maker.op_type not in ("Expand", "Transpose") and is_registered(maker, scope)
            return computed and bool(scope.from_data(name))
        name = maker.input[0]
    return False


def _ranges(node: NodeProto, part: str, scope: Scope) -> list[range]:
    """Return the places that the part takes along each axis of the input."""
    ranges = [*map(range, _sizes(node.input[0], scope))]
    if node.op_type == "Split":
        axis, names = graph.attribute(node, "axis", 0), [*node.output]
        start = sum(_sizes(name, scope)[axis] for name in names[: names.index(part)])
        ranges[axis] = range(start, start + _sizes(part, scope)[axis])
        return ranges
    given = [graph.attribute(node, name) for name in ("starts", "ends", "axes", "steps")]
    for slot, name in enumerate(node.input[1:]):
        given[slot] = scope.constant(name) if name else None
        if name and given[slot] is None:
            raise NotApplicable
    starts, ends, axes, steps = given
    for n, axis in enumerate(range(len(starts)) if axes is None else axes):
        ranges[axis] = ranges[axis][starts[n] : ends[n] : 1 if steps is None else steps[n]]
    return ranges


def _is_one_piece(node: NodeProto, part: str, scope: Scope) -> bool:
    whole, ranges = _sizes(node.input[0], scope), _ranges(node, part, scope)
    if not 0 < (count := math.prod(map(len, ranges))) < math.prod(whole):
        return False
    first, last = (np.ravel_multi_index([each[n] for each in ranges], whole) for n in (0, -1))
    in_order = all(each.step > 0 or len(each) == 1 for each in ranges)
    width = helper.tensor_dtype_to_np_dtype(scope.element_type(node.input[0])).itemsize
    return bool(in_order and last - first + 1 == count and first * width % _ALIGNMENT == 0)


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    used = [name for name in node.output if scope.readers(name) or scope.is_output(name)]
    if len(used) != 1 or not _is_spare(node.input[0], scope):
        return False
    part = value = used[0]
    while (step := only_reader(value, scope)) and step.op_type in ("Squeeze", "Unsqueeze"):
        value = step.output[0]
    if not (reader := overwriter_of(value, scope)) or not scope.is_typed(node.input[0]):
        return False
    if not _is_one_piece(node, part, scope):
        return False
    count = math.prod(_sizes(part, scope))
    if math.prod(_sizes(reader.output[0], scope)) != count:
        return False
    others = (name for name in reader.input if source_of(name, scope) != value)
    rivals = (name for name in others if _is_spare(name, scope))
    if any(math.prod(_sizes(name, scope)) == count for name in rivals):
        return Perhaps("DirectML overwrites this operand, and not the other")
    if maker_of(value, scope, "Squeeze", "Unsqueeze"):
        return Perhaps("DirectML sees through the change of rank")
    return True


FAULT = KnownFault(
    sentence="A fused graph raises, or is wrong, if an elementwise node reads a part of a result "
    "that lies in one piece, such as some channels at batch size 1, and nothing reads the rest.",
    effect="error",
    owner="directml",
    error="DmlGraphFusionHelper.cpp(588) ... 80070057",
    operators=("Slice", "Split"),
    matches=_matches,
    rewrite=barriers.after(barriers.MAXIMUM),
    sample=Sample("""(float[1, 8, 4] x) => (float[1, 3, 4] y)
        <int64[1] start = {0}, int64[1] end = {3}, int64[1] axis = {1}> {
        t = Softmax(x)  part = Slice(t, start, end, axis)  y = Sigmoid(part) }"""),
    measured_on=(("1.13.1", "1.17.3"), ("1.15.4", "1.24.4")),
    last_good="1.12.1",  # The sample also raises on 1.8, though not from 1.9.0 on.
)
