"""Turns the kernels that a wheel registers into the lines of dmlbisect/_faults/kernels.txt."""

from onnx import TensorProto, defs

from dmlbisect._faults.kernels import letter_of

SCRIPT = """
import json, sys
from onnxruntime.capi._pybind_state import get_all_opkernel_def
own = [k for k in get_all_opkernel_def() if k.provider == "DmlExecutionProvider" and not k.domain]
with open(sys.argv[1], "w") as file:
    json.dump([[k.op_name, k.version_range[0], k.type_constraints] for k in own], file)
"""


def lines_of(kernels):
    groups = {}
    for op, version, constraints in sorted(kernels, key=lambda kernel: kernel[:2]):
        inputs = defs.get_schema(op, version).inputs if defs.has(op, version) else []
        names = constraints.get(inputs[0].type_str, []) if inputs else []
        kinds = [name[7:-1].upper() for name in names if name.startswith("tensor(")]
        letters = "".join(sorted(letter_of(getattr(TensorProto, kind)) for kind in kinds))
        if inputs:
            groups.setdefault((op, letters or "*"), []).append(str(version))
    return [f"{op} {','.join(versions)} {types}" for (op, types), versions in groups.items()]
