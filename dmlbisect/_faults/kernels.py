"""Tells which nodes onnxruntime gives to DirectML. A node that the CPU computes has no fault.

kernels.txt has a line for each kernel of onnxruntime-directml 1.24.4: the operator, the versions
of its schema, and the types of its first input in NumPy's letters. A test holds it to the wheel.
"""

from functools import cache
from pathlib import Path

from onnx import NodeProto, defs, helper

from .._model import graph
from .._model.flow import Origin
from .._model.types import FLOATS
from .._util import Version
from .scope import Scope

TABLE = Path(__file__).with_name("kernels.txt")
# For each series 1.N, the kernels that it added. The wheels before 1.16 don't list theirs.
_ADDED = {
    17: {18: "LpPool", 19: "AveragePool"},
    18: {
        19: "Cast CastLike DequantizeLinear Equal Identity QuantizeLinear Reshape Shape Size",
        20: "IsInf IsNaN ReduceMax",
    },
    19: {18: "Col2Im Resize", 19: "Pad Resize", 20: "DFT ReduceMin"},
    20: {21: "Cast DequantizeLinear QuantizeLinear Reshape Shape Squeeze Unsqueeze"},
    21: {21: "CastLike ConstantOfShape Flatten Identity Pad QLinearMatMul Size Transpose"},
}
ADDED_IN = {
    (op, version): series
    for series, added in _ADDED.items()
    for version, operators in added.items()
    for op in operators.split()
}


def has_kernel(node: NodeProto, scope: Scope, runtime: Version | None = None) -> bool:
    """Tell whether DirectML may run the node. An unlisted one may be split into listed ones."""
    if not (graph.is_standard(node) and is_listed(node.op_type)):
        return True
    kind = scope.element_type(node.input[0]) if node.input else 0
    return takes(node.op_type, scope.opset, kind, runtime)


def is_listed(op: str) -> bool:
    return op in _kernels()


def takes(op: str, opset: int, kind: int, runtime: Version | None = None) -> bool:
    """Tell whether a listed operator has a kernel in that opset, for a first input of `kind`."""
    if not (version := _version(op, opset)):
        return True
    if runtime and runtime.numbers[1] < ADDED_IN.get((op, version), 0):
        return False
    types = _kernels()[op].get(version, "")
    return bool(types) and (not kind or types == "*" or letter_of(kind) in types)


def is_registered(node: NodeProto, scope: Scope) -> bool:
    """Tell whether the table, or onnxruntime's own domain, has a kernel for the node."""
    return (node.op_type in _kernels() or not graph.is_standard(node)) and has_kernel(node, scope)


def is_computed_on_the_cpu(node: NodeProto, scope: Scope) -> bool:
    """Tell whether onnxruntime folds the node, or keeps it on the CPU as arithmetic on shapes."""
    origin = max(map(scope.origin, graph.reads(node)), default=Origin.DATA)
    if origin is Origin.DATA or (scope.is_main and scope.from_data(*node.output)):
        return False
    if origin is Origin.CONSTANT:
        return node.op_type != "DequantizeLinear"
    return scope.analysis.has_fixed_inputs or scope.element_type(node.input[0]) not in FLOATS


@cache
def letter_of(element_type: int) -> str:
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    return {"int64": "q", "uint64": "Q", "int32": "i", "uint32": "I"}.get(dtype.name, dtype.char)


@cache
def _version(op: str, opset: int) -> int:
    return defs.get_schema(op, opset).since_version if defs.has(op, opset) else 0


@cache
def _kernels() -> dict[str, dict[int, str]]:
    found: dict[str, dict[int, str]] = {}
    for op, versions, types in map(str.split, TABLE.read_text("ascii").splitlines()):
        found.setdefault(op, {}).update(dict.fromkeys(map(int, versions.split(",")), types))
    return found
