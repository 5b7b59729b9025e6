"""What a verdict costs, counted in plain runs of the model on the CPU."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import numpy_helper

from dmlbisect._faults.catalogue import fault_named
from dmlbisect._model.inputs.arrays import Arrays
from tests.support import models
from tests.support.cpu import session_of

from . import CACHE
from .checker import RUNTIME
from .measured import Measurement, measured
from .rows import Row

_LAYERS, _WIDTH, _SIDE, _SCALE = 14, 64, 256, 2
_TIMES = 3


def costs(folder: Path) -> Iterator[Row]:
    yield from _on_a_quick_device(folder)
    yield from _on_directml(folder)
    yield _of_a_large_output(folder)


def _on_a_quick_device(folder: Path) -> Iterator[Row]:
    """OpenVINO stands in for a GPU. Its own runs take CPU time too, and are counted."""
    for kind, name, goal, most_runs in (("float", "fp32", 7, 2), ("float16", "fp16", 12, 8)):
        model, feed = _upscaler(kind)
        words = ("check", *models.save(folder, name, model, feed).words, "--provider", "openvino")
        found = [_first(folder, *words) for _ in range(1 + _TIMES)][1:]  # The first may install.
        assert {each.result["verdict"] for each in found} == {"good"}
        seconds = median(each.cpu_seconds for each in found)
        what = f"A first `check` of an {name} upscaler"
        yield Row(f"{what}: CPU time", seconds, _plain(model, feed), "s", "for a plain run", goal)
        yield Row(f"{what}: CPU runs", found[0].cpu_runs, most_runs, "runs", "allowed", 1)


def _on_directml(folder: Path) -> Iterator[Row]:
    for what, command, name, verdict, most in (
        ("`check` that ends in an error", "check", "gemm-without-bias", "error", 1),
        ("`check` of a wrong model", "check", "split-sigmoid-mul", "wrong", 8),
        ("`fix` of that known fault", "fix", "split-sigmoid-mul", "good", 20),
    ):
        case = models.save(folder, name, *fault_named(name).sample.build())
        found = _first(folder, command, *case.words, "--ort", RUNTIME)
        assert found.result["verdict"] == verdict
        yield Row(f"{what}: CPU runs", found.cpu_runs, most, "runs", "allowed", 1)


def _of_a_large_output(folder: Path) -> Row:
    text = """(float[1, 3, 2160, 3840] x) => (float[1, 3, 2160, 3840] y)
        { s = Sigmoid(x)  y = Mul(x, s) }"""
    words = models.save(folder, "frame", *models.build(text)).words
    found = _first(folder, "check", *words, "--ort", RUNTIME)
    assert found.result["verdict"] == "good"
    own = found.seconds - sum(found.waits)
    return Row("`check` of a 4K frame: all but its runs", own, sum(found.waits), "s", "in runs", 1)


def _first(folder: Path, *words: object) -> Measurement:
    """Run a command that finds no earlier work."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    return measured(folder, CACHE, *words, "--out", folder / "run")


def _plain(model: onnx.ModelProto, feed: Arrays) -> float:
    session, seconds = session_of(model), []
    for _ in range(1 + _TIMES):
        started = time.process_time()
        session.run(None, feed)
        seconds.append(time.process_time() - started)
    return median(seconds[1:])


def _upscaler(kind: str) -> tuple[onnx.ModelProto, Arrays]:
    widths = [3, *[_WIDTH] * (_LAYERS - 1), 3 * _SCALE**2]
    layer = "c{0} = Conv <pads = [1, 1, 1, 1]> (x{0}, w{0}, b{0})"
    nodes = layer.format(0)
    for n in range(1, _LAYERS):
        nodes += f"  x{n} = LeakyRelu(c{n - 1})  {layer.format(n)}"
    nodes += f"  y = DepthToSpace <blocksize = {_SCALE}> (c{_LAYERS - 1})"
    large = _SCALE * _SIDE
    text = f"({kind}[1, 3, {_SIDE}, {_SIDE}] x0) => ({kind}[1, 3, {large}, {large}] y) {{{nodes}}}"
    model, feed = models.build(text)
    random, dtype = np.random.default_rng(0), feed["x0"].dtype
    for n in range(_LAYERS):
        weight = random.normal(size=(widths[n + 1], widths[n], 3, 3)) * (2 / 9 / widths[n]) ** 0.5
        bias = random.normal(size=widths[n + 1]) / 10
        for name, array in ((f"w{n}", weight), (f"b{n}", bias)):
            model.graph.initializer.append(numpy_helper.from_array(array.astype(dtype), name))
    return model, feed
