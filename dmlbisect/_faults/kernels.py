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
from .scope import Scope

TABLE = Path(__file__).with_name("kernels.txt")


def has_kernel(node: NodeProto, scope: Scope) -> bool:
    """Tell whether DirectML may run the node. An unlisted one may be split into listed ones."""
    if not (graph.is_standard(node) and (kernels := _kernels().get(node.op_type))):
        return True
    if not (version := _version(node.op_type, scope.opset)):
        return True
    kind = scope.element_type(node.input[0]) if node.input else 0
    types = kernels.get(version, "")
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
