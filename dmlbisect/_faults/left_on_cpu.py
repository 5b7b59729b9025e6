"""Finds the nodes that do real work, and for which DirectML has no kernel."""

from collections.abc import Collection
from dataclasses import dataclass

from onnx import ModelProto, NodeProto, TensorProto, defs, helper

from .._formats.scan import OnCpu
from .._model import graph
from .._model.edit import readable
from .._util import Version
from .kernels import is_listed, takes
from .neighbours import maker_of, readers_of
from .observed import scopes_of
from .rewrites.definition import has_definition
from .rule import name_of
from .scope import Scope

LEFT_ON_CPU = "left-on-cpu"
# onnxruntime has these on the CPU alone, and ONNX defines them by operators that DirectML has.
DEFINED = ("AffineGrid", "Attention", "Gelu", "RMSNormalization", "RotaryEmbedding")
_OLDEST_OPSET = 17  # DirectML has every kernel in this one that it has in any older one.
_FIRST_WITH_GELU = 20
_NO_WORK = {"Constant", "Dropout", "Identity", "Shape", "Size", *graph.WITH_SUBGRAPHS}
# onnxruntime splits these, and this part decides where the work is done.
_SPLIT = {"GroupNormalization": "Reshape", "HardSwish": "HardSigmoid", "Mish": "Softplus"}


@dataclass(frozen=True)
class Gap:
    """Why DirectML does not get a node."""

    operator: str  # as onnxruntime names the node when it runs
    why: str
    opset: int = 0  # the highest in which DirectML gets it, if there is one
    needs_fp32: bool = False

    @property
    def is_fixable(self) -> bool:
        return bool(self.opset) or self.needs_fp32 or self.operator in DEFINED


Left = dict[Gap, list[str]]  # the names of the nodes


def left_on_cpu(model: ModelProto, runtime: Version) -> Left:
    """Arithmetic on shapes and on constants does not count."""
    found = Left()
    for scope in scopes_of(readable(model)):
        for node in scope.body.node:
            gap = _gap(node, scope, runtime)
            is_meant = gap and not gap.is_fixable and "/dml-" in node.name  # It is a cure of ours.
            if gap and not is_meant and scope.from_data(*node.output):
                found.setdefault(gap, []).append(name_of(node))
    return found


def shown_in_a_run(left: Left, on_cpu: Collection[str]) -> Left:
    """Keep the gaps whose operator ran on the CPU. There it may be fused, as in FusedConv."""
    return {gap: left[gap] for gap in left if any(gap.operator in op for op in on_cpu)}


def count_of(left: Left) -> int:
    return sum(map(len, left.values()))


def as_listed(left: Left, model: str) -> list[OnCpu]:
    return [
        OnCpu(model=model, operator=g.operator, nodes=(*nodes,), why=g.why, fixable=g.is_fixable)
        for g, nodes in left.items()
    ]


def is_dft_in_fp16(node: NodeProto, scope: Scope) -> bool:
    """The wheels list a kernel for it, which turns each node down."""
    is_dft = node.op_type == "DFT" and graph.is_standard(node)
    return is_dft and scope.analysis.element_types.get(node.input[0]) == TensorProto.FLOAT16


def _gap(node: NodeProto, scope: Scope, runtime: Version) -> Gap | None:
    op, opset = _SPLIT.get(node.op_type, node.op_type), scope.opset
    if not (graph.is_standard(node) and defs.has(op, opset)) or does_no_work(op):
        return None
    kind = scope.analysis.element_types.get(node.input[0], 0) if node.input else 0
    if op in ("Erf", "Gelu") and kind == TensorProto.FLOAT16:
        return None  # The CPU has no such Gelu either, so onnxruntime takes its definition.
    if is_dft_in_fp16(node, scope):
        return Gap(op, "onnxruntime gives DirectML no DFT in fp16.", needs_fp32=True)
    if op == "Erf" and opset >= _FIRST_WITH_GELU and _is_in_gelu(node, scope):
        why = "From opset 20 on, onnxruntime joins these into a Gelu, which DirectML lacks."
        return Gap("Gelu", why, _FIRST_WITH_GELU - 1)
    if not is_listed(op):
        is_split = has_definition(op, opset) and op not in DEFINED
        return None if is_split else Gap(op, f"DirectML has no {op}.")
    if takes(op, opset, kind, runtime):
        return None
    older = (each for each in range(opset - 1, _OLDEST_OPSET - 1, -1) if defs.has(op, each))
    if last := next((each for each in older if takes(op, each, kind, runtime)), 0):
        return Gap(op, f"DirectML's {op} stops at opset {last}, and the model has {opset}.", last)
    if takes(op, opset, 0, runtime):
        return Gap(op, f"DirectML has no {op} for {helper.tensor_dtype_to_np_dtype(kind)}.")
    return Gap(op, f"DirectML has no {op} in onnxruntime {runtime}.")


def does_no_work(op: str) -> bool:
    return op in _NO_WORK or op.startswith(("Optional", "Sequence"))


def _is_in_gelu(erf: NodeProto, scope: Scope) -> bool:
    readers = [node.op_type for node in readers_of(erf.output[0], scope)]
    return readers == ["Add"] and bool(maker_of(erf.input[0], scope, "Div"))
