"""Models that DirectML ought to get right."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx.backend.test.case.node import collect_testcases

from dmlbisect._env.history import SERIES
from dmlbisect._model.inputs.arrays import Arrays
from dmlbisect._model.inputs.read import read_inputs
from dmlbisect._model.model import read_model
from tests.support import models

_PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_LONG = {
    "matmul": "({t}[8, {n}] x, {t}[{n}, 32] v) => ({t}[8, 32] y) {{ y = MatMul(x, v) }}",
    "mean": "({t}[4, {n}] x) => ({t}[4, 1] y) {{ y = ReduceMean <axes = [1]> (x) }}",
    "l2": "({t}[4, {n}] x) => ({t}[4, 1] y) {{ y = ReduceL2 <axes = [1]> (x) }}",
    "softmax": "({t}[4, {n}] x) => ({t}[4, {n}] y) {{ y = Softmax(x) }}",
    "conv": "({t}[1, {n}, 8] x, {t}[4, {n}, 3] w) => ({t}[1, 4, 6] y) {{ y = Conv(x, w) }}",
}


@dataclass(frozen=True)
class Healthy:
    group: str
    name: str
    model: Path
    feed: Arrays
    simulated: bool = False  # whether it is also judged in simulated fp16 arithmetic


def everything(folder: Path) -> Iterator[Healthy]:
    yield from _operator_tests(folder)
    yield from _noisy(folder)
    yield from _published()


def _operator_tests(folder: Path) -> Iterator[Healthy]:
    """Those that take tensors. The "expanded" ones repeat others."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    for case in cases:
        if not (case.model and case.data_sets) or "expanded" in case.name:
            continue
        given = case.data_sets[0][0]
        if all(isinstance(value, np.ndarray | np.generic) for value in given):
            case.model.ir_version = min(case.model.ir_version, SERIES[-1].max_ir)
            onnx.save(case.model, path := folder / f"{case.name}.onnx")
            names = [value.name for value in case.model.graph.input]
            arrays = [np.asarray(value) for value in given]
            arrays = [array.astype(str) if array.dtype == object else array for array in arrays]
            yield Healthy(
                "ONNX's operator tests", case.name, path, dict(zip(names, arrays, strict=False))
            )


def _noisy(folder: Path) -> Iterator[Healthy]:
    texts = {"half": models.TEXTS["half"]}
    texts["half_conv"] = models.TEXTS["healthy"].replace("float", "float16")
    for name, text in _LONG.items():
        for kind, sizes in (("float", (4096, 65536)), ("float16", (256, 1024, 4096, 11008))):
            texts |= {f"{name}_{kind}_{n}": text.format(t=kind, n=n) for n in sizes}
    for name, text in texts.items():
        model, feed = models.build(text)
        yield Healthy(
            "fp16 and long reductions",
            name,
            models.save(folder, name, model, feed).model,
            feed,
            name.startswith("half") or "float16" in name,
        )


def _published() -> Iterator[Healthy]:
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    yield Healthy(
        "published models", "all-MiniLM-L6-v2", path, read_inputs(read_model(path), []).sets[0]
    )
    path = Path(hf_hub_download("rhasspy/piper-voices", _PIPER))
    (feed,) = read_inputs(read_model(path), []).sets
    feed["scales"] = np.array([0.667, 1, 0.8], np.float32)  # the voice's own, with random noise
    yield Healthy("published models", "piper en_US-ljspeech-medium", path, feed)
