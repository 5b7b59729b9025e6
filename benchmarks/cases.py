"""The benchmark's models: two of the tests', and a published one with a planted fault."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

from tests.support import models

_TOKENS = 16
_GATE = ("--good", "1.12.1", "--bad", "1.13.1")
# Where the gate goes, by the value that it follows.
_PLACES = {
    "minilm_start": "/embeddings/LayerNorm/Add_1_output_0",
    "minilm_middle": "/encoder/layer.2/output/LayerNorm/Add_1_output_0",
    "minilm_side": "/encoder/layer.3/attention/self/value/Add_output_0",
}
NAMES = ("buried", "lstm_transpose", *_PLACES)


@dataclass(frozen=True)
class Case:
    model: Path
    inputs: Path
    ort: str
    ends: tuple[str, ...]  # --good and --bad
    guilty: set[str]  # the names of the nodes, where they are known


def write(name: str, folder: Path) -> Case:
    if name in _PLACES:
        model, inputs = models.save(folder, name, *_planted(_PLACES[name]))
        guilty = {f"planted/{op}" for op in ("Split", "Sigmoid", "Mul")}
        # With a later onnxruntime, this model raises on the last good DLL.
        return Case(model, inputs, "1.16.3", _GATE, guilty)
    ends = _GATE if name == "buried" else ("--good", "1.10.1", "--bad", "1.12.0")
    model, inputs = models.write(folder, name)
    return Case(model, inputs, "1.24.4", ends, set())


def _planted(after: str) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """all-MiniLM-L6-v2 with a gated unit after one value. Fixed shapes let DirectML fuse it."""
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    body, random = model.graph, np.random.default_rng(0)
    for value in (*body.input, *body.output):
        for dim, size in zip(value.type.tensor_type.shape.dim, (1, _TOKENS), strict=False):
            dim.dim_value = size
    del body.value_info[:]
    at = next(n for n, node in enumerate(body.node) if after in node.output)
    body.node[at].output[0] = "planted/in"
    mix = np.vstack([2 * np.eye(_TOKENS), random.normal(size=(_TOKENS, _TOKENS)) / 4])
    body.initializer.append(numpy_helper.from_array(mix.astype("f"), "planted/mix"))
    steps = (
        ("MatMul", ["planted/mix", "planted/in"], ["planted/both"]),
        ("Split", ["planted/both"], ["planted/value", "planted/switch"]),
        ("Sigmoid", ["planted/switch"], ["planted/opening"]),
        ("Mul", ["planted/value", "planted/opening"], [after]),
    )
    for op, inputs, outputs in reversed(steps):
        node = helper.make_node(op, inputs, outputs, f"planted/{op}")
        node.attribute.extend([helper.make_attribute("axis", 1)] if op == "Split" else [])
        body.node.insert(at + 1, node)
    ones = np.ones((1, _TOKENS), np.int64)
    tokens = random.integers(1000, 20000, ones.shape)
    return model, {"input_ids": tokens, "attention_mask": ones, "token_type_ids": 0 * ones}
