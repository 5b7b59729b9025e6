"""`dmlbisect explain` beside `polygraphy debug reduce`: ./launch bench reduce [CASE]..."""

import json
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from . import CACHE, cases

HERE = Path(__file__).resolve().parent


def dmlbisect(*words: object) -> Any:
    command = [sys.executable, "-m", "dmlbisect", *map(str, words), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def ours(case: cases.Case, folder: Path) -> tuple[dict[str, Any], float]:
    """The run that finds the release is not timed: both tools need its answer."""
    setup = ("--source", "pypi", "--ort", case.ort, *case.ends, "--out", folder / "run")
    result = dmlbisect("run", case.model, "--inputs", case.inputs, *setup)
    assert result["conclusion"] == "regression", result["headline"]
    started = time.monotonic()
    found = dmlbisect("explain", folder / "run")
    seconds = time.monotonic() - started
    assert case.guilty <= {node["name"] for node in found["guilty_nodes"]}, found["guilty_nodes"]
    assert not found["user_data"], found["user_data"]
    return found, seconds


def polygraphy(case: cases.Case, folder: Path) -> tuple[int, int, float]:
    """Nodes left, runs and seconds, with its default bisection of outputs and inputs."""
    values = _all_values(case)
    np.savez(folder / "values.npz", **values)
    from_file = folder / "inputs.py"
    from_file.write_text(
        f"import numpy\ndef load_data(): return [dict(numpy.load({str(case.inputs)!r}))]\n"
    )
    # The loose DLL spares each check the look at the index.
    (dll,) = (
        t["dll_sha256"] for t in json.loads((folder / "run/result.json").read_text())["trials"][:1]
    )
    path = next(CACHE.glob(f"*/dlls/{dll}/DirectML.dll"))
    check = [
        sys.executable,
        HERE / "check_candidate.py",
        "values.npz",
        "runs",
        "--dll",
        path,
        "--ort",
        case.ort,
    ]
    command = [Path(sysconfig.get_path("scripts"), "polygraphy"), "debug", "reduce", case.model]
    command += ["-o", "reduced.onnx", "--data-loader-script", from_file, "--fail-code", "1"]
    started = time.monotonic()
    subprocess.run(
        [*map(str, command), "--check", *map(str, check)], cwd=folder, stdout=sys.stderr, check=True
    )
    seconds = time.monotonic() - started
    return (
        len(onnx.load(folder / "reduced.onnx").graph.node),
        len((folder / "runs").read_text()),
        seconds,
    )


def _all_values(case: cases.Case) -> dict[str, Any]:
    model, feed = onnx.load(case.model), dict(np.load(case.inputs))
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return feed | dict(zip(names, session.run(names, feed), strict=True))


def main(names: list[str]) -> None:
    print("| Case | Nodes | Ours: nodes, bytes | candidates | s | s, with workarounds |", end=" ")
    print("Polygraphy: nodes | runs | s | Time ratio | with workarounds |\n|" + " --- |" * 11)
    for name in names or cases.NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            case = cases.write(name, Path(scratch))
            found, whole = ours(case, Path(scratch))
            size = Path(found["model"]).stat().st_size
            nodes, runs, seconds = polygraphy(case, Path(scratch))
        shrink = found["shrink_seconds"]
        row = [name, found["nodes_before"], f"{found['nodes_after']}, {size}", found["candidates"]]
        row += [round(shrink), round(whole), nodes, runs, round(seconds)]
        row += [f"{shrink / seconds:.2f}", f"{whole / seconds:.2f}"]
        print("|", " | ".join(map(str, row)), "|", flush=True)
