"""The judge beside numpy.allclose and Polygraphy: ./launch bench judge [SEED] [PART OF A NAME]...

Seed 0 has the cases that the judge was developed against. Any other draws new ones.
"""

import multiprocessing
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._model.inputs.arrays import Arrays
from dmlbisect._util.progress import Progress
from tests.support import amplifiers, models

from . import CACHE
from .architectures import ARCHITECTURES
from .checker import Checked, Checker
from .exports import Export, exports
from .half_arithmetic import SumOverflowError, in_half_arithmetic
from .healthy import Healthy, everything
from .more_architectures import UNSEEN
from .planted import Array, faults_in
from .real_faults import planting_faults, with_gate, with_sample
from .true_differences import TRUE_DIFFERENCES

COLUMNS = ("Count", "dmlbisect", "undecided", "`numpy.allclose`", "Polygraphy")
T = TypeVar("T")
_SHARDS, _DRAWS, _DEPTHS = 2, 2, (0.5, 1.0)
_GAINS = (1.0, 0.1)  # on the result of a sample that is planted
_KINDS = ("architecture", "amplifier")
_GROSS = "a row, an axis, a 5% scale or a NaN"
_VANISHING = "Vanishing: those planted in architectures, gone once inner values are outputs"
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
    seed: int
    scratch: Path
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)

    def of_model(self, case: Healthy) -> None:
        with self._checked(case.model, case.feed) as found:
            if found:
                group = f"Healthy: {case.group}"
                if case.name in TRUE_DIFFERENCES:
                    group = "Faulty: operator tests that really differ"
                self._count(group, case.name, found)
                if case.simulated:
                    self._simulate(case.name, found)
                self._plant("Planted in small models", case.name, found)

    def of_amplifier(self, name: str, kind: str, seed: int) -> None:
        what = "a large offset" if name in amplifiers.OFFSETS else "an amplifier"
        groups = f"Healthy: {what}", f"Faulty: the real gate before {what}"
        for gate, group in enumerate(groups):
            model, feed = amplifiers.build(name, kind, seed, gate=bool(gate))
            file = models.save(self.scratch, f"{name}-{kind}-{seed}", model, feed).model
            with self._checked(file, feed) as found:
                if found:
                    self._count(group, f"{name} in {kind}, seed {seed}", found)

    def of_export(self, export: Export) -> None:
        group = f"Healthy: architectures in {export.precision}"
        with self._checked(export.model, export.feed) as found:
            if found:
                self._count(group, export.name, found)
                if export.precision == "fp16":
                    self._simulate(export.name, found)
                self._plant("Planted in architectures", export.name, found)
        for depth in _DEPTHS:
            name, row = f"{export.name} with a gate at {depth}", "Faulty: the real gate"
            self._of_twins(export, name, row, partial(with_gate, export.model, depth))
        random = np.random.default_rng([self.seed, *export.name.encode()])
        for gain in _GAINS:
            fault, depth = random.choice(np.array(planting_faults())), random.random()
            name = f"{export.name} with {fault.id} at {depth:.2f}, times {gain}"
            build = partial(with_sample, export.model, depth, fault, gain)
            self._of_twins(export, name, "Faulty: another real fault", build)

    def _of_twins(
        self, export: Export, name: str, row: str, build: Callable[..., onnx.ModelProto]
    ) -> None:
        """Judge a model with a real fault in it, and the same model with that fault cured."""
        paths = [self.scratch / f"{kind}.onnx" for kind in ("cured", "faulty")]
        onnx.save(build(cured=True), paths[0])
        onnx.save(build(cured=False), paths[1])
        with (
            self._checked(paths[0], export.feed) as healthy,
            self._checked(paths[1], export.feed) as faulty,
        ):
            if not (healthy and faulty):
                return
            self._count(f"Healthy: architectures in {export.precision}", f"{name}, cured", healthy)
            pairs = ((faulty.outputs[n], healthy.outputs[n], e) for n, e in faulty.expected.items())
            if any(_is_fault(*each) for each in pairs):
                self._count(f"{row} in {export.precision}", name, faulty)
            else:
                self.left_out[f"a real fault, as {_TOO_SMALL}"] += 1

    @contextmanager
    def _checked(self, model: Path, feed: Arrays) -> Iterator[Checked | None]:
        with self.checker.checked(model, feed) as found:
            if isinstance(found, str):
                self.left_out[found] += 1
            yield None if isinstance(found, str) else found

    def _simulate(self, name: str, found: Checked) -> None:
        try:
            simulated = self.checker.simulated(found, in_half_arithmetic)
        except SumOverflowError:
            self.left_out["a simulation in which a sum overflows fp16"] += 1
            return
        self._count("Healthy: simulated fp16 arithmetic", f"{name}, simulated", simulated)

    def _plant(self, group: str, name: str, found: Checked) -> None:
        """Plant each fault as one that lasts, and in architectures also as one that vanishes."""
        if found.verdict != "good":
            return
        random = np.random.default_rng(self.seed)
        for output, array in found.outputs.items():
            for kind, wrong in faults_in(array, random):
                if not _is_fault(wrong, array, found.expected[output]):
                    self.left_out[f"a planted fault, as {_TOO_SMALL}"] += 1
                    continue
                quiet = "lowest" in kind or "integer" in kind
                rows = {f"{group}: {kind if quiet else _GROSS}": True}
                if "architectures" in group:
                    rows[_VANISHING] = False
                for row, lasting in rows.items():
                    outputs = {**found.outputs, output: wrong}
                    changed = self.checker.planted(found, outputs, lasting=lasting)
                    self._count(row, f"{name} with {kind}", changed)

    def _count(self, group: str, name: str, found: Checked) -> None:
        faulty, verdict = not group.startswith("Healthy"), found.verdict
        if verdict != ("wrong" if faulty else "good"):
            print(
                f"{name}: {verdict} ({group}): {found.judgement.reason}",
                file=sys.stderr,
                flush=True,
            )
        each = [others_pass(found.outputs[name], array) for name, array in found.expected.items()]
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


def _shard(number: int, seed: int, names: list[str]) -> tuple[Counter[Any], Counter[str]]:
    """Judge one process's share of the cases. Return the counts, and what was left out."""

    def own(cases: Iterable[T], name_of: Callable[[T], str]) -> Iterator[T]:
        wanted = (c for c in cases if not names or any(part in name_of(c) for part in names))
        return islice(wanted, number, None, _SHARDS)

    G_LOGGER.module_severity = G_LOGGER.CRITICAL + 1
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_workspace(Places(cache=CACHE), Progress()) as space,
        np.errstate(all="ignore"),
    ):
        tally = Tally(Checker(space), seed, Path(scratch))
        for build in own(UNSEEN if seed else ARCHITECTURES, lambda b: f"architecture {b.__name__}"):
            for export in exports(build, seed):
                tally.of_export(export)
        for name, kind in own(amplifiers.KINDS, lambda each: f"amplifier {each[0]}"):
            for draw in range(_DRAWS * seed, _DRAWS * (seed + 1)):
                tally.of_amplifier(name, kind, draw)
        is_wanted = not seed and not all(name.startswith(_KINDS) for name in names or [""])
        for case in own(everything(Path(scratch)) if is_wanted else (), lambda case: case.name):
            tally.of_model(case)
    return tally.counts, tally.left_out


def main(words: list[str]) -> None:
    seed = next((int(word) for word in words if word.isdecimal()), 0)
    work = partial(_shard, seed=seed, names=[word for word in words if not word.isdecimal()])
    with ProcessPoolExecutor(_SHARDS, multiprocessing.get_context("spawn")) as pool:
        shards = list(pool.map(work, range(_SHARDS)))
    counts, left_out = (sum(parts, Counter[Any]()) for parts in zip(*shards, strict=True))
    print(f"| Cases | {' | '.join(COLUMNS)} |\n|{' --- |' * (len(COLUMNS) + 1)}")
    groups = sorted({group for group, _ in counts}, key=lambda name: (name[0] != "H", name))
    for group in groups:
        print(f"| {group} | {' | '.join(str(counts[group, key]) for key in COLUMNS)} |")
    totals = (sum(counts[group, key] for group in groups) for key in COLUMNS)
    print(f"| All | {' | '.join(map(str, totals))} |\nLeft out: {dict(left_out)}")
