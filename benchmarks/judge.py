"""The judge beside numpy.allclose and Polygraphy: ./launch bench judge [PART OF A NAME]..."""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER

from dmlbisect._core.errors import DmlBisectError
from dmlbisect._core.progress import Progress
from dmlbisect._core.version import Version
from dmlbisect._judge.compare import compare
from dmlbisect._judge.verdict import Measured, judge
from dmlbisect._log.folder import RunFolder
from dmlbisect._log.records import TrialRecord
from dmlbisect._log.setup import Setup
from dmlbisect._model.model import read_model
from dmlbisect._run.bench import Bench, require_outputs
from dmlbisect._run.kit import Kit
from dmlbisect._run.launcher import adapters_seen_by, python_in
from dmlbisect._run.options import Options, Places
from dmlbisect._run.reference import kept, reference_for
from dmlbisect._run.runtime import too_new
from dmlbisect._run.standing import StandingWorker
from dmlbisect._run.trial import ModelRig
from dmlbisect._run.workspace import Workspace, open_workspace

from . import CACHE
from .healthy import Healthy, everything
from .true_differences import TRUE_DIFFERENCES

RUNTIME = Version.parse("1.24.4")
JUDGES = ("dmlbisect", "numpy.allclose", "Polygraphy")
Array = NDArray[Any]


def plants(array: Array, random: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """Each fault that changes this output. Floats only."""
    size = float(np.sqrt(np.mean(np.square(array[np.isfinite(array)], dtype=float)))) or 1.0
    at = np.unravel_index(random.integers(array.size), array.shape)
    row, one, nan = array.copy(), array.copy(), array.copy()
    row[at[:-1] if array.ndim > 1 else at] = 0
    one[at] += size
    nan[at] = np.nan
    long = [axis for axis, length in enumerate(array.shape) if length > 1]
    swapped = np.swapaxes(array, *long[-2:]).reshape(array.shape) if len(long) > 1 else array
    faults = {"a zeroed row": row, "a swapped axis": swapped, "one wrong element": one}
    faults |= {"a 5% scale": np.asarray(array * array.dtype.type(1.05)), "a NaN": nan}
    # A swap of values that are equal but for rounding is no fault.
    return ((k, v) for k, v in faults.items() if not np.allclose(v, array, 1e-5, 0, equal_nan=True))


def others_pass(actual: Array, expected: Array) -> tuple[bool, bool]:
    if actual.shape != expected.shape or expected.dtype.kind == "U":
        return (np.array_equal(actual, expected),) * 2
    results = (IterationResult({"y": np.ascontiguousarray(each)}) for each in (actual, expected))
    return bool(np.allclose(actual, expected)), bool(CompareFunc.simple()(*results)["y"])


class Trials:
    def __init__(self, space: Workspace) -> None:
        self._space, box = space, space.sandboxes.get(RUNTIME)
        space.prepare_host()
        self._dll = space.store.add(box.own_dll, Version.parse("1.15.4"))
        python = python_in(space, box, self._dll)
        self._cpu, self._gpu = StandingWorker(space, python), StandingWorker(space, python)
        self._adapters = adapters_seen_by(self._cpu.run)
        self.counts: Counter[tuple[str, str]] = Counter()
        self._random = np.random.default_rng(0)

    def close(self) -> None:
        self._cpu.close()
        self._gpu.close()

    def examine(self, case: Healthy, folder: RunFolder) -> None:
        space, model, gpu = self._space, read_model(case.model), self._adapters[0]
        try:
            if too_new(model, RUNTIME):
                raise DmlBisectError
            inputs, box = kept(folder, [case.feed]), space.sandboxes.get(RUNTIME)
            reference = reference_for(space, folder, model, inputs, box, None, self._cpu.run)
            require_outputs(reference)
        except DmlBisectError:
            self.counts["Left out", "onnxruntime gives no steady result on the CPU"] += 1
            return
        options = Options(model.path, (), space.places)
        rig = ModelRig(Bench(space, folder, options, model, RUNTIME, gpu, [gpu], reference))
        kit = Kit(Setup(str(RUNTIME), "1.15.4", gpu), self._dll)
        record = rig.run(kit, None, self._gpu.run)
        if judge([rig.measure(record)])[0].verdict.value == "wrong":
            record = rig.run(kit, None)  # in a fresh process
        measured = rig.measure(record)
        found = judge([measured])[0]
        if found.verdict.value != "good" and "no node ran" not in found.reason:
            print(f"{case.name}: {found.verdict.value}, {found.reason}", file=sys.stderr)
        if measured.failure:
            why = "no node ran on DirectML" if "no node" in found.reason else found.verdict.value
            self.counts["Left out", why] += 1
        else:
            differs = case.name in TRUE_DIFFERENCES
            group = "Models that really differ" if differs else case.group
            self._count(group, found.verdict.value, self._by_others(rig.bench, record), differs)
            if found.verdict.value == "good":
                self._plant(case, rig.bench, record, measured)

    def _by_others(self, bench: Bench, record: TrialRecord) -> list[bool]:
        assert record.ending
        load = bench.folder.array
        each = [
            others_pass(load(tensor), load(output.expected.tensor)) if tensor else (False, False)
            for output in bench.yardstick.outputs()
            for tensor in output.tensors(record.ending)
        ]
        return [all(passes) for passes in zip(*each, strict=True)]

    def _plant(self, case: Healthy, bench: Bench, record: TrialRecord, good: Measured) -> None:
        """Into DirectML's first float output, which is judged beside the healthy trial."""
        assert record.ending
        for output in bench.yardstick.outputs():
            array = bench.folder.array(str(output.tensors(record.ending)[0]))
            if array.dtype.kind == "f" and np.isfinite(array).any():
                truth, expected = (
                    bench.yardstick.truth(output),
                    bench.folder.array(output.expected.tensor),
                )
                for kind, wrong in plants(array, self._random):
                    bad = Measured("planted", None, {output.label: compare(wrong, truth)})
                    verdict = judge([good, bad])[1].verdict.value
                    self._count(f"Planted: {kind}", verdict, others_pass(wrong, expected), True)
                    if verdict != "wrong":
                        print(f"{case.name} with {kind}: {verdict}", file=sys.stderr)
                return

    def _count(self, group: str, verdict: str, others: Sequence[bool], faulty: bool) -> None:
        self.counts[group, "all"] += 1
        self.counts[group, "undecided"] += verdict == "untestable"
        self.counts[group, JUDGES[0]] += verdict == ("good" if faulty else "wrong")
        for name, passes in zip(JUDGES[1:], others, strict=True):
            self.counts[group, name] += passes == faulty


def main(names: list[str]) -> None:
    G_LOGGER.module_severity = G_LOGGER.CRITICAL + 1
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_workspace(Places(cache=CACHE), Progress()) as space,
        closing(Trials(space)) as trials,
        np.errstate(all="ignore"),
    ):
        for number, case in enumerate(everything(Path(scratch))):
            if not names or any(name in case.name for name in names):
                with RunFolder.open(Path(scratch, str(number)), Progress()) as folder:
                    trials.examine(case, folder)
    counts = trials.counts
    print(
        f"| Cases | Count | {JUDGES[0]} | undecided | {' | '.join(JUDGES[1:])} |\n|{' --- |' * 6}"
    )
    groups = dict.fromkeys(group for group, _ in counts if group != "Left out")
    for group in sorted(groups, key=lambda name: (name.startswith("Planted"), "really" in name)):
        row = [counts[group, key] for key in ("all", JUDGES[0], "undecided", *JUDGES[1:])]
        print(f"| {group} | {' | '.join(map(str, row))} |")
    print("Left out:", {why: n for (group, why), n in counts.items() if group == "Left out"})
