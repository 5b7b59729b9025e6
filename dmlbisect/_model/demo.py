"""Small models that trigger real faults in DirectML, and one that triggers none."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

from .._util import files

_MODELS = {
    # This is a gated linear unit, which is common in speech models.
    "gate": """(float[1, 8, 16] x) => (float[1, 4, 16] y) {
        value, switch = Split <axis = 1> (x)
        opening = Sigmoid(switch)
        y = Mul(value, opening) }""",
    "casts": """(float[2, 6, 2] x, float[4, 6, 1] w, float[4] b) => (float[4, 2, 2] y) {
        c = Conv(x, w, b)  t = Transpose <perm = [1, 0, 2]> (c)
        h = Cast <to = 10> (t)  y = Cast <to = 1> (h) }""",
    "identity": """(float[2, 3, 4] x) => (float[2, 3, 4] y) <int64[1] one = {1}> {
        m = Mul(x, x)  u = Unsqueeze(m, one)  y = Squeeze(u, one) }""",
    "half": """(float16[8, 1024] x, float16[1024, 256] w) => (float16[8, 256] y) {
        m = MatMul(x, w)  y = Softsign(m) }""",
}


def write_demo(folder: Path, name: str = "gate") -> tuple[Path, Path]:
    """Write a demo model and its inputs, and return the paths of both files."""
    model, inputs = folder / f"{name}.onnx", folder / f"{name}.npz"
    text = f'<ir_version: 7, opset_import: ["" : 13]> {name} {_MODELS[name]}'
    proto, random = onnx.parser.parse_model(text), np.random.default_rng(0)
    content = proto.SerializeToString()
    if not model.is_file() or model.read_bytes() != content:  # Another demo may be using it.
        files.write(model, content)
    arrays: dict[str, Any] = {}
    for value in proto.graph.input:
        tensor = value.type.tensor_type
        array = random.normal(size=[dim.dim_value for dim in tensor.shape.dim])
        arrays[value.name] = array.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    with files.replacing(inputs) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)
    return model, inputs
