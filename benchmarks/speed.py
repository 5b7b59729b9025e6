"""dmlbisect beside the same job by hand: ./launch bench speed [bisect|size|help]..."""

import compileall
import math
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import dmlbisect
from dmlbisect._cache.cache import Cache
from dmlbisect._core import files
from dmlbisect._core.progress import Progress
from dmlbisect._host.choice import host_folder
from dmlbisect._run.options import Places
from dmlbisect._run.releases import find_releases
from dmlbisect._run.workspace import open_workspace
from tests.support import models
from tests.support.feed import serve

from . import CACHE
from .by_hand import ByHand
from .measured import Measured, measured
from .packages import padded

Row = tuple[str, str, str, float, str]  # what, ours, what it is held against, their ratio, the goal
RATE = 100e6 / 8
RUNTIME = "1.24.4"
_REPEATS = 3
_TENSOR = 50_000_000  # bytes; a software device takes no buffer over 128 MiB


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

        def ours(*gone: Path) -> Measured:
            for path in gone:
                files.remove(path)
            ends = ("--good", good, "--bad", bad, "--ort", RUNTIME, "--out", "run")
            found = measured(folder, cache, "run", *case.words, "--source", feed.url, *ends)
            assert found.result["first_bad"] == "1.13.1"
            return found

        ours()  # makes the sandbox, and fills the host's cache of shaders
        empty, full, again, hand = [], [], [], []
        for number in range(_REPEATS):
            feed.sent = 0
            empty.append(ours(folder / "run", home / "dlls", home / "index", home / "swaps"))
            sent, fetched, feed.sent = feed.sent, len(list(home.glob("dlls/*"))), 0
            full.append(ours(folder / "run"))
            again.append(ours())
            (there := folder / f"hand{number}").mkdir()
            urls = {v: feed.url.replace("/v3/index.json", feed.package_path(v)) for v in packages}
            baseline, started = ByHand(there, cache, RUNTIME, urls), time.monotonic()
            assert baseline.bisect(*case) == "1.13.1"
            hand.append(time.monotonic() - started)
    cold, warm, repeat = (
        statistics.median(m.seconds for m in each) for each in (empty, full, again)
    )
    by_hand, bare = statistics.median(hand), statistics.median(sum(m.workers) for m in full)
    allowed = warm + 2 * sent / fetched / RATE
    trials, most = len(full[0].result["trials"]), math.ceil(math.log2(len(packages))) + 4
    yield (
        "Bytes downloaded",
        f"{sent / 1e6:.0f} MB",
        f"{feed.sent / 1e6:.0f} MB by hand",
        sent / feed.sent,
        "0.1",
    )
    yield (
        "Empty DLL cache",
        f"{cold:.1f} s",
        f"{allowed:.1f} s: a full cache and two downloads",
        cold / allowed,
        "1",
    )
    yield (
        "Empty DLL cache",
        f"{cold:.1f} s",
        f"{by_hand:.1f} s by hand, in {baseline.steps} steps",
        cold / by_hand,
        "0.25",
    )
    yield (
        "Full cache",
        f"{warm:.1f} s",
        f"{bare:.1f} s in its {len(full[0].workers)} workers",
        warm / bare,
        "1.2",
    )
    yield (
        f"Again, with {len(again[0].workers)} workers",
        f"{repeat:.1f} s",
        f"{warm:.1f} s with a full cache",
        repeat / warm,
        "0.1",
    )
    yield "Trials", str(trials), f"{most}: ceil(log2 {len(packages)}) + 4", trials / most, "1"


def size(folder: Path) -> Iterator[Row]:
    found = []
    for count in (2, 20):
        onnx.save(_large(count), folder / "large.onnx")
        words = ("run", "large.onnx", "--axis", "adapter", "--ort", RUNTIME, "--out", "run")
        found.append(measured(folder, CACHE, *words, memory=True))
        assert found[-1].result["conclusion"] == "no-fault"
        shutil.rmtree(folder / "run")
    small, large = found
    yield (
        "1 GB of weights and outputs: time",
        f"{large.seconds:.0f} s",
        f"{small.seconds:.0f} s for 100 MB",
        large.seconds / small.seconds,
        "10",
    )
    for what, a, b in (
        ("all processes", large.all_memory, small.all_memory),
        ("the tool's own", large.own_memory, small.own_memory),
    ):
        yield (
            f"The same: memory, {what}",
            f"{a / 1e6:.0f} MB",
            f"{b / 1e6:.0f} MB for 100 MB",
            a / b,
            "10",
        )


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
    ours, bare = (1000 * statistics.median(each) for each in zip(*pairs, strict=True))
    yield "`--help`", f"{ours:.0f} ms", f"{bare:.0f} ms to import click", ours / bare, "3"


def main(names: list[str]) -> None:
    compileall.compile_dir(Path(dmlbisect.__file__).parent, quiet=1)  # as pip does
    parts = {"bisect": bisect, "size": size, "help": help_}
    print(f"| What | dmlbisect | Against | Ratio | Goal |\n|{' --- |' * 5}")
    for name in names or parts:
        with tempfile.TemporaryDirectory() as folder:
            for what, ours, against, ratio, goal in parts[name](Path(folder)):
                print(f"| {what} | {ours} | {against} | {ratio:.3g} | {goal} |", flush=True)
