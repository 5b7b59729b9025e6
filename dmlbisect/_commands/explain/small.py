"""Saves the small case in the run folder, and confirms it in fresh processes."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from ..._judge.judgement import judge
from ..._judge.verdict import Verdict
from ..._model import weights
from ..._model.inputs.arrays import npz_bytes
from ..._model.model import load, read_model
from ..._report.outputs import Judged, describe_outputs
from ..._search.reduce import anonymise
from ..._search.reduce.case import Case
from ..._search.reduce.fault import Fault
from ..._trial.case import Bench
from ..._trial.compute import kept, reference_for
from ..._trial.log.answer import OutputRecord
from ..._trial.log.explanation import SmallCase
from ..._trial.log.folder import SMALL_INPUTS, SMALL_MODEL
from ..._trial.log.records import TrialRecord
from ..._trial.opinions import opinions_on
from ..._trial.trial import ModelRig
from ..._util import files
from ..._util.errors import InputError
from ..._util.text import listed
from .crew import Crew

_QUICK_BYTES, _PROTOBUF_BYTES = 16 << 20, 1 << 30
_LONGEST_TEXT = 20_000


def save(case: Case, fault: Fault, run_dir: Path, *, final: bool = False) -> bool:
    """Returns whether the model stands alone, or still needs the file of weights beside it."""
    model, path = fault.runnable(case.model()), run_dir / SMALL_MODEL
    whole = weights.make_whole(model, path.parent, _PROTOBUF_BYTES if final else _QUICK_BYTES)
    with files.replacing(path) as graph, files.replacing(run_dir / SMALL_INPUTS) as inputs:
        graph.write_bytes(model.SerializeToString())
        inputs.write_bytes(npz_bytes(case.feed))
    return whole


@dataclass(frozen=True)
class Confirmed:
    outputs: tuple[OutputRecord, ...] = ()
    opinion: str = ""


def confirm(bench: Bench, fault: Fault, crew: Crew, case: Case) -> Confirmed | None:
    """Run the saved model as `run` would. Returns None if the fault is gone."""
    space, folder = bench.space, bench.folder
    model = read_model(folder.path / SMALL_MODEL)
    inputs, source = kept(folder, [dict(case.feed)]), crew.source(fault)
    try:
        reference = reference_for(space, folder, model, inputs, source, bench.options.timeout)
    except InputError:
        return None
    small = replace(bench, model=model, reference=reference)
    rig, records = ModelRig(small), []
    for kit in fault.kits:
        with closing(crew.fresh(kit)) as worker:
            records.append(rig.run(kit, None if kit == fault.good else fault.baseline, worker.run))
    measured = list(map(rig.measure, records))
    trials = [Judged("", *each) for each in zip(records, measured, judge(measured), strict=True)]
    for kit, trial in zip(fault.kits, trials, strict=True):
        verdict = fault.seen_as(trial.judgement.verdict, trial.record.ending)
        if verdict is not (Verdict.GOOD if kit == fault.good else fault.verdict):
            return None
    doubtful = fault.verdict is Verdict.WRONG and not (fault.good or bench.options.tolerance)
    return Confirmed(
        describe_outputs(small.yardstick, trials, fault.bad.setup),
        _opinion(small, records[0], crew) if doubtful else "",
    )


def _opinion(small: Bench, bad: TrialRecord, crew: Crew) -> str:
    """With no good release, nothing else vouches for the CPU."""
    record = opinions_on(small.space, small.folder, small.model, small.reference, crew.cpu.run)
    doubting = replace(small, doubted=frozenset(o.label for o in small.yardstick.outputs()))
    found = judge([doubting.yardstick.measure(bad)])[0]
    if found.verdict is not Verdict.WRONG:
        return f"The provider is not shown wrong on the small model: its {found.reason}."
    if not record.opinions:
        return "No second opinion on the small model could be computed."
    return f"On the small model, a second opinion sides with the CPU: {listed(record.opinions)}."


def describe(
    case: Case, run_dir: Path, named: bool, outputs: tuple[OutputRecord, ...]
) -> SmallCase:
    """`named` says whether the user's names are still in it."""
    path = run_dir / SMALL_MODEL
    text = onnx.printer.to_text(load(path)) if path.stat().st_size < _LONGEST_TEXT else ""
    return SmallCase(
        model_sha256=files.digest(path),
        inputs_sha256=files.digest(run_dir / SMALL_INPUTS),
        text=text if len(text) < _LONGEST_TEXT else "",
        user_data=(*anonymise.remaining(case), *["the names of nodes and values"] * named),
        outputs=outputs,
    )
