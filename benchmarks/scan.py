"""`dmlbisect scan` beside `check`, and its speed: ./launch bench scan [PART OF A NAME]..."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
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
_ROUNDS, _MORE_ROUNDS, _SLOWEST = 3, 9, 8
_BLOCK = """m{n} = MatMul(x{n}, w)  l{n} = LayerNormalization(m{n}, g)
    a{n}, b{n} = Split <axis = 1> (l{n})  s{n} = Sigmoid(b{n})  p{n} = Mul(a{n}, s{n})
    c{n} = Concat <axis = 1> (p{n}, a{n})  r{n} = Reshape <allowzero = 1> (c{n}, rows)
    t{n} = Tanh(r{n})  u{n} = Add(t{n}, x{n})  x{m} = Softmax(u{n})"""


def _scan(model: Path) -> list[str]:
    return [sys.executable, "-m", "dmlbisect", "scan", str(model), "--json"]


def _seconds(command: list[str]) -> float:
    started = time.monotonic()
    subprocess.run(command, capture_output=True)
    return time.monotonic() - started


def _ratio(file: Path, rounds: int) -> float:
    """Time the two in pairs, so that a busy machine slows both alike, and take the median."""
    load = [sys.executable, "-c", _LOAD, str(file)]
    ratio = statistics.median(_seconds(_scan(file)) / _seconds(load) for _ in range(rounds))
    print(f"{file.stem}: {ratio:.2f}", file=sys.stderr, flush=True)
    return ratio


def _print_agreement(files: Sequence[Path]) -> None:
    agreeing = doubtful = 0
    with open_workspace(Places(cache=CACHE), Progress()) as space:
        checker = Checker(space)
        for file in files:
            with checker.checked(file, dict(np.load(file.with_suffix(".npz")))) as found:
                verdict = found if isinstance(found, str) else found.verdict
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
    """The worst of many short timings is mostly noise, so the slowest are timed again."""
    ratios = {file: _ratio(file, _ROUNDS) for file in files}
    middle = statistics.median(ratios.values())
    slowest = sorted(files, key=ratios.__getitem__)[-_SLOWEST:]
    again = sorted(_ratio(file, _MORE_ROUNDS) for file in slowest)
    print(f"scan takes {middle:.2f} times as long as loading the graph in the median.")
    print("The slowest exports:", *(f"{ratio:.2f}" for ratio in again))


def _print_growth() -> None:
    """Each block of ten nodes holds two faults."""
    with tempfile.TemporaryDirectory() as scratch:
        for count in (100, 1000, 10_000):
            blocks = "\n".join(_BLOCK.format(n=n, m=n + 1) for n in range(count))
            text = f"""<ir_version: 8, opset_import: ["" : 17]>
                g (float[N, 8] x0, float[8, 8] w, float[8] g) => (float[N, 8] x{count})
                <int64[2] rows = {{-1, 8}}> {{ {blocks} }}"""
            onnx.save(onnx.parser.parse_model(text), file := Path(scratch, "model.onnx"))
            seconds = statistics.median(_seconds(_scan(file)) for _ in range(_ROUNDS))
            print(f"{10 * count} nodes: {seconds:.2f} s")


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
