"""`dmlbisect fix` beside onnxslim and onnx-simplifier: ./launch bench fix [PART OF A NAME]..."""

import json
import logging
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util.progress import Progress

from . import CACHE
from .architectures import ARCHITECTURES, Built
from .checker import RUNTIME, Checker
from .more_architectures import MORE_ARCHITECTURES

KINDS = tuple(product(("default", "TorchScript"), ("fixed", "free")))
SIMPLIFIERS = ("onnxslim", "onnxsim")
COLUMNS = ("As exported", "After `fix`", "After onnxslim", "After onnx-simplifier")


@dataclass(frozen=True)
class Row:
    kind: tuple[str, str]  # the exporter, and the shapes
    verdicts: tuple[str, ...]  # one for each of COLUMNS
    faults: tuple[str, ...]  # those that `fix` rewrote
    ratio: float  # the time of `fix` to that of `check`


def export(built: Built, exporter: str, shapes: str, path: Path) -> None:
    """With free shapes, the batch is free, and so is the length of tokens and of raw sound."""
    network, inputs = built
    names = [f"x{number}" for number in range(len(inputs))]
    np.savez(path.with_suffix(".npz"), **{n: x.numpy() for n, x in zip(names, inputs, strict=True)})
    options: dict[str, Any] = {"dynamo": exporter == "default", "external_data": False}
    if shapes == "free":
        axes = [{0: "batch", 1: "length"} if x.ndim == 2 else {0: "batch"} for x in inputs]
        inputs = tuple(torch.cat([x, x]) for x in inputs)  # A size of 1 is taken as fixed.
        if exporter == "default":
            free = tuple(dict.fromkeys(each, torch.export.Dim.AUTO) for each in axes)
            options["dynamic_shapes"] = (free,)
        else:
            options["dynamic_axes"] = dict(zip(names, axes, strict=True))
    # TorchScript can't export the search for packed sequences, of which these inputs have none.
    unpacked = patch("transformers.masking_utils.find_packed_sequence_indices", lambda _: None)
    with (
        nullcontext() if exporter == "default" else unpacked,
        warnings.catch_warnings(),
        torch.no_grad(),
        redirect_stdout(sys.stderr),
    ):
        warnings.simplefilter("ignore")
        torch.onnx.export(network.eval(), inputs, path, input_names=names, verbose=False, **options)


def timed(command: str, model: Path) -> tuple[dict[str, Any], float]:
    """Run the command with a new run folder, so that it replays nothing."""
    words = [command, model, "--inputs", model.with_suffix(".npz"), "--ort", RUNTIME, "--json"]
    words += ["--out", model.parent / command]
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "dmlbisect", *map(str, words)], capture_output=True, text=True
    )
    return json.loads(done.stdout or '{"verdict": "refused"}'), time.monotonic() - started


def measure(checker: Checker, kind: tuple[str, str], model: Path) -> Row:
    def verdict_of(file: Path) -> str:
        with checker.checked(file, dict(np.load(model.with_suffix(".npz")))) as found:
            return found if isinstance(found, str) else found.verdict

    def simplified(tool: str) -> str:
        command = [sys.executable, "-m", tool, str(model), str(file := model.with_stem(tool))]
        failed = subprocess.run(command, capture_output=True).returncode
        return "not simplified" if failed else verdict_of(file)

    (before, checking), (fixed, fixing) = timed("check", model), timed("fix", model)
    after = "needs a session" if fixed.get("session") else fixed["verdict"]
    if after == "good" and fixed["model"]:
        after = verdict_of(Path(fixed["model"]))  # The written file is judged on its own.
    faults = tuple(change["fault"] for change in fixed.get("changes", ()))
    verdicts = before["verdict"], after, *map(simplified, SIMPLIFIERS)
    return Row(kind, verdicts, faults, fixing / checking)


def rows_of(checker: Checker, build: Callable[[], Built]) -> Iterator[Row]:
    torch.manual_seed(0)
    built = build()
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            name = f"{build.__name__}, {', '.join(kind)}"
            try:
                export(built, *kind, model := Path(scratch, "model.onnx"))
            except RuntimeError as error:
                print(f"{name}: not exported ({str(error)[:80]!r})", file=sys.stderr, flush=True)
                continue
            yield (row := measure(checker, kind, model))
            print(f"{name}: {row}", file=sys.stderr, flush=True)


def main(names: list[str]) -> None:
    logging.disable(logging.WARNING)
    builds = (*MORE_ARCHITECTURES, *ARCHITECTURES)
    wanted = [b for b in builds if not names or any(part in b.__name__ for part in names)]
    with open_workspace(Places(cache=CACHE), Progress()) as space:
        checker = Checker(space)
        rows = [row for build in wanted for row in rows_of(checker, build)]
    print(f"| Exporter, shapes | Exports | {' | '.join(COLUMNS)} |\n|{' --- |' * 6}")
    groups = {", ".join(kind): [row for row in rows if row.kind == kind] for kind in KINDS}
    for name, some in {**groups, "All": rows}.items():
        good = (sum(row.verdicts[n] == "good" for row in some) for n in range(len(COLUMNS)))
        print(f"| {name} | {len(some)} | {' | '.join(map(str, good))} |")
    if ratios := [row.ratio for row in rows if row.faults and "uncatalogued" not in row.faults]:
        print(
            f"On the {len(ratios)} exports with only catalogued faults, fix took "
            f"{statistics.median(ratios):.2f} times one check in the median, and at most "
            f"{max(ratios):.2f} times."
        )
