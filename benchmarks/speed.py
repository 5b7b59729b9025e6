"""The speed table: ./launch bench speed [costs|by-hand|several|size|help|recording|kit]..."""

import compileall
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import dmlbisect

from . import CACHE, searches
from .checker import RUNTIME
from .costs import costs
from .kit import kit
from .measured import measured
from .recording import recording
from .rows import HEADING, Row

_TENSOR = 50_000_000  # bytes; a software device takes no buffer over 128 MiB


def size(folder: Path) -> Iterator[Row]:
    found = []
    for count in (2, 20):
        onnx.save(_large(count), folder / "large.onnx")
        words = ("run", "large.onnx", "--axis", "adapter", "--ort", RUNTIME, "--out", "run")
        found.append(measured(folder, CACHE, *words, memory=True))
        assert found[-1].result["conclusion"] == "no-fault"
        shutil.rmtree(folder / "run")
    small, large = found
    for what, unit, figures in (
        ("time", "s", (large.seconds, small.seconds)),
        ("memory, all processes", "MB", (large.all_memory / 1e6, small.all_memory / 1e6)),
        ("memory, dmlbisect's own", "MB", (large.own_memory / 1e6, small.own_memory / 1e6)),
    ):
        yield Row(f"1 GB: {what}", *figures, unit, "for 100 MB", 10)


def _large(count: int) -> onnx.ModelProto:
    """Each output is as large as one weight, and all are inside the file."""
    shape, random = (_TENSOR // 4000, 1000), np.random.default_rng(0)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape[1:])
    model = helper.make_model(
        helper.make_graph([], "large", [x], []),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 13)],
    )
    for n in range(count):
        weight = random.standard_normal(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{n}"))
        model.graph.node.append(helper.make_node("Add", [f"w{n}", "x"], [f"y{n}"]))
        model.graph.output.append(helper.make_tensor_value_info(f"y{n}", TensorProto.FLOAT, shape))
    return model


def help_(_: Path) -> Iterator[Row]:
    def seconds(*command: str) -> float:
        started = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        return time.monotonic() - started

    tool = str(Path(sysconfig.get_path("scripts"), "dmlbisect"))
    pairs = [
        (seconds(tool, "--help"), seconds(sys.executable, "-c", "import click")) for _ in range(21)
    ]
    ours, bare = (1000 * median(each) for each in zip(*pairs, strict=True))
    yield Row("`--help`", ours, bare, "ms", "to import click", 3)


def main(names: list[str]) -> None:
    compileall.compile_dir(Path(dmlbisect.__file__).parent, quiet=1)  # as pip does
    parts = {
        "costs": costs,
        "by-hand": searches.by_hand,
        "several": searches.several,
        "size": size,
        "help": help_,
        "recording": recording,
        "kit": kit,
    }
    print(HEADING)
    for name in names or parts:
        with tempfile.TemporaryDirectory() as folder:
            for row in parts[name](Path(folder)):
                print(row, flush=True)
