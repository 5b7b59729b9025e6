"""Evaluates a model with onnx.reference: python evaluate.py MODEL INPUTS...

It runs in a process of its own, since it can take very long. Each .npz file of inputs is replaced
by a file of the model's outputs.
"""

import sys
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

# onnx.reference gives Softmax, BatchNormalization and RoiAlign of older opsets another meaning.
_OLDEST_OPSET = 16


def main(path: str, *files: str) -> None:
    model = onnx.load(path)
    if any(o.domain in ("", "ai.onnx") and o.version < _OLDEST_OPSET for o in model.opset_import):
        model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    session = ReferenceEvaluator(model)
    for file in files:
        with np.load(file) as inputs, np.errstate(all="ignore"):
            values = session.run(None, dict(inputs))
        pairs = zip(session.output_names, values, strict=True)
        arrays = {name: np.asarray(value) for name, value in pairs if not isinstance(value, list)}
        numbers: dict[str, Any] = {n: a for n, a in arrays.items() if a.dtype.kind in "fiub"}
        np.savez(file, **numbers)


if __name__ == "__main__":
    main(*sys.argv[1:])
