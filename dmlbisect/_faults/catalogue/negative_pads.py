import numpy as np
from onnx import NodeProto, TensorProto

from ..._model.edit import Builder
from ..fault import KnownFault, Sample
from ..rule import Rewrite
from ..scope import NotApplicable, Scope

_END = 2**31 - 1


def _matches(node: NodeProto, scope: Scope) -> bool:
    pads = scope.constant("".join(node.input[1:2]))
    return pads is not None and bool((pads[: pads.size // 2] < 0).any())


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    pads = scope.constant("".join(node.input[1:2]))
    if pads is None or (pads >= 0).all():
        raise NotApplicable
    starts, ends = np.split(np.minimum(pads, 0), 2)
    bounds = [new.constant(each, np.int64) for each in (-starts, np.where(ends, ends, _END))]
    axes = [new.op("Cast", name, to=TensorProto.INT64) for name in node.input[3:] if name]
    node.input[0] = new.op("Slice", node.input[0], *bounds, *axes)
    node.input[1] = new.constant(np.maximum(pads, 0), np.int64)
    new.add(node)


FAULT = KnownFault(
    id="negative-pads",
    sentence="A Pad is wrong if it crops the start of an axis, with a negative number.",
    effect="wrong",
    operators=("Pad",),
    matches=_matches,
    rewrite=Rewrite("cropped with a Slice before the Pad", _build),
    sample=Sample("""(float[5, 8] x) => (float[7, 8] y) <int64[4] pads = {2, -1, 0, 1}> {
        y = Pad(x, pads) }"""),
)
