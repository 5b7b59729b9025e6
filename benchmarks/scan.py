"""`dmlbisect scan` beside `check`, and its speed: ./launch bench scan [PART OF A NAME]..."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util.progress import Progress

from . import CACHE
from .checker import Checker
from .kept import kept_exports

_LOAD = "import onnx, sys; onnx.load(sys.argv[1], load_external_data=False)"
_ROUNDS = 3
_BLOCK = """m{n} = MatMul(x{n}, w)  l{n} = LayerNormalization(m{n}, g)
    a{n}, b{n} = Split <axis = 1> (l{n})  s{n} = Sigmoid(b{n})  p{n} = Mul(a{n}, s{n})
    c{n} = Concat <axis = 1> (p{n}, a{n})  r{n} = Reshape <allowzero = 1> (c{n}, rows)
    t{n} = Tanh(r{n})  u{n} = Add(t{n}, x{n})  x{m} = Softmax(u{n})"""


def _scan(model: Path) -> list[str]:
    return [sys.executable, "-m", "dmlbisect", "scan", str(model), "--json"]


def _least_seconds(*commands: list[str]) -> list[float]:
    """Time the commands in turns, so that a busy machine slows all alike."""
    times: list[list[float]] = [[] for _ in commands]
    for _, (command, own) in product(range(_ROUNDS), zip(commands, times, strict=True)):
        started = time.monotonic()
        subprocess.run(command, capture_output=True)
        own.append(time.monotonic() - started)
    return [min(own) for own in times]


def _print_agreement(files: Sequence[Path]) -> None:
    agreeing = doubtful = 0
    with open_workspace(Places(cache=CACHE), Progress()) as space:
        checker = Checker(space)
        for file in files:
            with checker.checked(file, dict(np.load(file.with_suffix(".npz")))) as found:
                verdict = found if isinstance(found, str) else found.verdict_for(found.outputs)
            findings = json.loads(subprocess.run(_scan(file), capture_output=True).stdout)[
                "findings"
            ]
            certain = [each["effect"] for each in findings if each["certain"]]
            agreeing += verdict in certain or (verdict == "good" and not certain)
            doubtful += verdict == "good" and bool(findings)
            faults = [each["fault"] + "?" * (not each["certain"]) for each in findings]
            print(f"{file.stem}: {verdict} {faults}", file=sys.stderr, flush=True)
    print(f"scan agrees with check on {agreeing} of {len(files)} exports.")
    print(f"Good exports with a finding: {doubtful}.")


def _print_speed(files: Sequence[Path]) -> None:
    ratios = {}
    for file in files:
        scan, load = _least_seconds(_scan(file), [sys.executable, "-c", _LOAD, str(file)])
        ratios[file.stem] = scan / load
        print(f"{file.stem}: {scan:.2f} s against {load:.2f} s", file=sys.stderr, flush=True)
    print(
        f"scan takes {statistics.median(ratios.values()):.2f} times as long as loading the graph "
        f"in the median, and at most {max(ratios.values()):.2f} times."
    )


def _print_growth() -> None:
    """Each block of ten nodes holds two faults."""
    with tempfile.TemporaryDirectory() as scratch:
        for count in (100, 1000, 10_000):
            blocks = "\n".join(_BLOCK.format(n=n, m=n + 1) for n in range(count))
            text = f"""<ir_version: 8, opset_import: ["" : 17]>
                g (float[N, 8] x0, float[8, 8] w, float[8] g) => (float[N, 8] x{count})
                <int64[2] rows = {{-1, 8}}> {{ {blocks} }}"""
            onnx.save(onnx.parser.parse_model(text), file := Path(scratch, "model.onnx"))
            print(f"{10 * count} nodes: {_least_seconds(_scan(file))[0]:.2f} s")


def main(words: list[str]) -> None:
    """The words agreement, speed and growth choose parts, and any others choose exports."""
    parts = [word for word in words if word in ("agreement", "speed", "growth")]
    names = [word for word in words if word not in parts]
    files = [] if parts == ["growth"] else list(kept_exports(names))
    if not parts or "agreement" in parts:
        _print_agreement(files)
    if not parts or "speed" in parts:
        _print_speed(files)
    if not parts or "growth" in parts:
        _print_growth()
