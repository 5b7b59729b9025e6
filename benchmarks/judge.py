"""The judge beside numpy.allclose and Polygraphy: ./launch bench judge [PART OF A NAME]..."""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._model.inputs.arrays import Arrays
from dmlbisect._util.progress import Progress

from . import CACHE
from .architectures import ARCHITECTURES
from .checker import Checked, Checker
from .exports import Export, exports, with_gate
from .half_arithmetic import in_half_arithmetic
from .healthy import Healthy, everything
from .planted import Array, faults_in
from .true_differences import TRUE_DIFFERENCES

COLUMNS = ("Count", "dmlbisect", "undecided", "`numpy.allclose`", "Polygraphy")
_DEPTHS = (0.5, 1.0)
# A change is a fault if it is this many times what a healthy run is off by in the same elements.
_VISIBLE = 4
_TOO_SMALL = "a change of under four times the healthy error"


def others_pass(actual: Array, expected: Array) -> tuple[bool, bool]:
    if actual.shape != expected.shape or expected.dtype.kind == "U":
        return (np.array_equal(actual, expected),) * 2
    results = (IterationResult({"y": np.ascontiguousarray(each)}) for each in (actual, expected))
    return bool(np.allclose(actual, expected)), bool(CompareFunc.simple()(*results)["y"])


@dataclass
class Tally:
    checker: Checker
    counts: Counter[tuple[str, str]]
    left_out: Counter[str]

    def of_model(self, case: Healthy) -> None:
        with self._checked(case.model, case.feed) as found:
            if found:
                differs = case.name in TRUE_DIFFERENCES
                group = (
                    "Faulty: operator tests that really differ"
                    if differs
                    else f"Healthy: {case.group}"
                )
                self._count(group, case.name, found, found.outputs)
                self._simulate(case.name, case.model, case.feed, found, case.simulated)
                self._plant("Planted in small models", case.name, found)

    def of_export(self, export: Export, scratch: Path) -> None:
        group = f"Healthy: architectures in {export.precision}"
        with self._checked(export.model, export.feed) as found:
            if found:
                self._count(group, export.name, found, found.outputs)
                self._simulate(
                    export.name, export.model, export.feed, found, export.precision == "fp16"
                )
                self._plant("Planted in architectures", export.name, found)
        for depth in _DEPTHS:
            name, paths = f"{export.name} with a gate at {depth}", []
            for cured in (True, False):
                paths.append(scratch / f"gate-{cured}.onnx")
                onnx.save(with_gate(export.model, depth, cured=cured), paths[-1])
            with (
                self._checked(paths[0], export.feed) as healthy,
                self._checked(paths[1], export.feed) as gated,
            ):
                if not (healthy and gated):
                    continue
                self._count(group, f"{name}, cured", healthy, healthy.outputs)
                if any(
                    _is_fault(gated.outputs[n], healthy.outputs[n], e)
                    for n, e in gated.expected.items()
                ):
                    self._count(
                        f"Faulty: the real gate in {export.precision}", name, gated, gated.outputs
                    )
                else:
                    self.left_out[f"the gate, as {_TOO_SMALL}"] += 1

    @contextmanager
    def _checked(self, model: Path, feed: Arrays) -> Iterator[Checked | None]:
        with self.checker.checked(model, feed) as found:
            if isinstance(found, str):
                self.left_out[found] += 1
            yield None if isinstance(found, str) else found

    def _simulate(self, name: str, model: Path, feed: Arrays, found: Checked, half: bool) -> None:
        if half:
            outputs = in_half_arithmetic(model, feed)
            self._count("Healthy: simulated fp16 arithmetic", f"{name}, simulated", found, outputs)

    def _plant(self, group: str, name: str, found: Checked) -> None:
        if found.verdict_for(found.outputs) != "good":
            return
        random = np.random.default_rng(0)
        for output, array in found.outputs.items():
            for kind, wrong in faults_in(array, random):
                if _is_fault(wrong, array, found.expected[output]):
                    quiet = "lowest" in kind or "integer" in kind
                    row = f"{group}: {kind if quiet else 'a row, an axis, a 5% scale or a NaN'}"
                    self._count(row, f"{name} with {kind}", found, {**found.outputs, output: wrong})
                else:
                    self.left_out[f"a planted fault, as {_TOO_SMALL}"] += 1

    def _count(self, group: str, name: str, found: Checked, outputs: Arrays) -> None:
        faulty, verdict = not group.startswith("Healthy"), found.verdict_for(outputs)
        if verdict != ("wrong" if faulty else "good"):
            print(f"{name}: {verdict} ({group})", file=sys.stderr, flush=True)
        each = [others_pass(outputs[name], array) for name, array in found.expected.items()]
        others = [all(passes) == faulty for passes in zip(*each, strict=True)]
        row = [1, verdict == ("good" if faulty else "wrong"), verdict == "untestable", *others]
        self.counts.update({(group, key): int(n) for key, n in zip(COLUMNS, row, strict=True)})


def _is_fault(changed: Array, healthy: Array, expected: Array) -> bool:
    """No judge can tell a change from the error that a healthy GPU makes in the same place."""
    if changed.shape != healthy.shape or np.isnan(changed).sum() > np.isnan(healthy).sum():
        return True
    change, error = (np.nan_to_num(a.astype(float) - healthy) for a in (changed, expected))
    if healthy.dtype.kind != "f":
        return bool(
            np.abs(change).max() > _VISIBLE * np.abs(error).max()
            or np.count_nonzero(change) > _VISIBLE * np.count_nonzero(error)
        )
    at = change != 0
    return bool(np.linalg.norm(change[at]) > _VISIBLE * np.linalg.norm(error[at]))


def main(names: list[str]) -> None:
    def wanted(name: str) -> bool:
        return not names or any(part in name for part in names)

    G_LOGGER.module_severity = G_LOGGER.CRITICAL + 1
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_workspace(Places(cache=CACHE), Progress()) as space,
        np.errstate(all="ignore"),
    ):
        tally = Tally(Checker(space), Counter(), Counter())
        for build in (build for build in ARCHITECTURES if wanted(f"architecture {build.__name__}")):
            for export in exports(build):
                tally.of_export(export, Path(scratch))
        for case in everything(Path(scratch)) if names != ["architecture"] else ():
            if wanted(case.name):
                tally.of_model(case)
    print(f"| Cases | {' | '.join(COLUMNS)} |\n|{' --- |' * (len(COLUMNS) + 1)}")
    groups = sorted({group for group, _ in tally.counts}, key=lambda name: (name[0] != "H", name))
    for group in groups:
        print(f"| {group} | {' | '.join(str(tally.counts[group, key]) for key in COLUMNS)} |")
    totals = (sum(tally.counts[group, key] for group in groups) for key in COLUMNS)
    print(f"| All | {' | '.join(map(str, totals))} |\nLeft out: {dict(tally.left_out)}")
