"""dmlbisect beside the same job by hand: ./launch bench speed [bisect|size|help]..."""

import compileall
import math
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import dmlbisect
from dmlbisect._env.cache.cache import Cache
from dmlbisect._env.host.choice import host_folder
from dmlbisect._env.places import Places
from dmlbisect._env.releases import find_releases
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util import files
from dmlbisect._util.progress import Progress
from tests.support import models
from tests.support.feed import serve

from . import CACHE
from .by_hand import ByHand
from .measured import Measurement, measured
from .packages import padded

RATE = 100e6 / 8
RUNTIME = "1.24.4"
_REPEATS = 5
_TENSOR = 50_000_000  # bytes; a software device takes no buffer over 128 MiB


@dataclass(frozen=True)
class Row:
    what: str
    ours: float
    other: float
    unit: str
    other_is: str
    goal: float  # the largest ratio

    def __str__(self) -> str:
        ours, other = (
            f"{round(x, 1 if x < 100 else 0):g} {self.unit}" for x in (self.ours, self.other)
        )
        ratio = self.ours / self.other
        return f"| {self.what} | {ours} | {other} {self.other_is} | {ratio:.3g} | {self.goal} |"


def bisect(folder: Path) -> Iterator[Row]:
    with open_workspace(Places(sources=("pypi",), cache=CACHE), Progress()) as space:
        space.prepare_host()
        catalog = find_releases(space, None).catalog
        packages = {
            str(release): padded(catalog.fetch(release).path) for release in catalog.versions
        }
    os.environ.setdefault("DMLBISECT_WINE", str(host_folder(Cache.at(CACHE).home)))
    case, cache, (good, *_, bad) = models.write(folder, "glu"), folder / "cache", packages
    home = Cache.at(cache).home
    with serve(packages, ranges=True, rate=RATE) as feed:

        def ours(*gone: Path) -> Measurement:
            for path in gone:
                files.remove(path)
            ends = ("--good", good, "--bad", bad, "--ort", RUNTIME, "--out", "run")
            found = measured(folder, cache, "run", *case.words, "--source", feed.url, *ends)
            assert found.result["first_bad"] == "1.13.1"
            return found

        ours()  # makes the sandbox, and fills the host's cache of shaders
        empty, full, again = [], [], []
        for _ in range(_REPEATS):
            feed.sent = 0
            empty.append(ours(folder / "run", home / "dlls", home / "index", home / "swaps"))
            sent, fetched = feed.sent, len(list(home.glob("dlls/*")))
            full.append(ours(folder / "run"))
            again.append(ours())
        (there := folder / "by hand").mkdir()
        urls = {v: feed.url.replace("/v3/index.json", feed.package_path(v)) for v in packages}
        baseline, started, feed.sent = ByHand(there, cache, RUNTIME, urls), time.monotonic(), 0
        assert baseline.bisect(*case) == "1.13.1"
        by_hand = time.monotonic() - started
    cold, warm, repeat = (median(m.seconds for m in each) for each in (empty, full, again))
    bare, workers = median(sum(m.workers) for m in full), len(full[0].workers)
    trials, most = len(full[0].result["trials"]), math.ceil(math.log2(len(packages))) + 4
    yield Row("Bytes downloaded", sent / 1e6, feed.sent / 1e6, "MB", "by hand", 0.1)
    allowed = warm + 2 * sent / fetched / RATE
    yield Row("Empty DLL cache", cold, allowed, "s", "for a full cache and two downloads", 1)
    yield Row("Empty DLL cache", cold, by_hand, "s", f"by hand, in {baseline.steps} steps", 0.25)
    yield Row("Full cache", warm, bare, "s", f"in its {workers} workers", 1.2)
    yield Row(f"Again, with {len(again[0].workers)} workers", repeat, warm, "s", "at first", 0.1)
    yield Row("Both ends given", trials, most, "trials", f"for {len(packages)} releases", 1)
    for name, each in (("empty", empty), ("full", full)):
        pairs = [f"{m.seconds:.1f} ({sum(m.workers):.1f})" for m in each]
        print(f"Seconds (in workers), {name} cache:", *pairs, file=sys.stderr)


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
    parts = {"bisect": bisect, "size": size, "help": help_}
    print(f"| What | dmlbisect | Against | Ratio | Goal |\n|{' --- |' * 5}")
    for name in names or parts:
        with tempfile.TemporaryDirectory() as folder:
            for row in parts[name](Path(folder)):
                print(row, flush=True)
