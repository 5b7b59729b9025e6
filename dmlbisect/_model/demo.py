"""A model that meets a real fault in DirectML."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from .._core import files

# The gate of a gated linear unit, as speech models have it.
_GATE = """
<ir_version: 7, opset_import: ["" : 13]>
gate (float[1, 8, 16] x) => (float[1, 4, 16] y) {
    value, switch = Split <axis = 1> (x)
    opening = Sigmoid(switch)
    y = Mul(value, opening)
}
"""


def write_demo(folder: Path) -> tuple[Path, Path]:
    """Returns the paths of the model and of its inputs."""
    model, inputs = folder / "gate.onnx", folder / "gate.npz"
    content = onnx.parser.parse_model(_GATE).SerializeToString()
    if not model.is_file() or model.read_bytes() != content:  # another demo may be running it
        files.write(model, content)
    with files.replacing(inputs) as partial, partial.open("wb") as file:
        np.savez(file, x=np.random.default_rng(0).normal(size=(1, 8, 16)).astype(np.float32))
    return model, inputs
