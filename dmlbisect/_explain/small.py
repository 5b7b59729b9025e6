"""Saves the small case in the run folder, and confirms it in fresh processes."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import onnx

from .._core import files
from .._core.errors import InputError
from .._inputs.arrays import npz_bytes
from .._judge.evidence import Verdict
from .._judge.verdict import judge
from .._log.answer import OutputRecord
from .._log.explanation import SmallCase
from .._log.folder import SMALL_INPUTS, SMALL_MODEL
from .._model.model import load, read_model
from .._run.bench import Bench
from .._run.outputs import Judged, describe_outputs
from .._run.reference import kept, reference_for
from .._run.trial import ModelRig
from .._shrink import disguise, weights
from .._shrink.case import Case
from .crew import Crew
from .fault import Fault

_QUICK_BYTES, _PROTOBUF_BYTES = 16 << 20, 1 << 30
_LONGEST_TEXT = 20_000


def save(case: Case, run_dir: Path, *, final: bool = False) -> bool:
    """Returns whether the model stands alone, or still needs the file of weights beside it."""
    model, path = case.model(), run_dir / SMALL_MODEL
    whole = weights.make_whole(model, path.parent, _PROTOBUF_BYTES if final else _QUICK_BYTES)
    with files.replacing(path) as graph, files.replacing(run_dir / SMALL_INPUTS) as inputs:
        graph.write_bytes(model.SerializeToString())
        inputs.write_bytes(npz_bytes(case.feed))
    return whole


def confirm(bench: Bench, fault: Fault, crew: Crew, case: Case) -> tuple[OutputRecord, ...]:
    """Runs the saved model as `run` would. Returns its outputs, or none if the fault is gone."""
    space, folder = bench.space, bench.folder
    model = read_model(folder.path / SMALL_MODEL)
    inputs = kept(folder, [dict(case.feed)])
    sandbox = space.sandboxes.get((fault.good or fault.bad).runtime)
    try:
        reference = reference_for(
            space, folder, model, inputs, sandbox, bench.options.timeout, crew.other.run
        )
    except InputError:
        return ()
    small = replace(bench, model=model, reference=reference)
    rig, records = ModelRig(small), []
    for kit, baseline in ((fault.bad, fault.baseline), (fault.good, None)):
        if kit:
            with closing(crew.fresh(kit)) as worker:
                records.append(rig.run(kit, baseline, worker.run))
    measured = list(map(rig.measure, records))
    trials = [Judged("", *each) for each in zip(records, measured, judge(measured), strict=True)]
    on_bad, *on_good = (trial.judgement.verdict for trial in trials)
    if fault.is_shown(on_bad, records[0].ending) and all(v is Verdict.GOOD for v in on_good):
        return describe_outputs(small.yardstick, trials, fault.bad.setup)
    return ()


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
        user_data=(*disguise.remaining(case), *["the names of nodes and values"] * named),
        outputs=outputs,
    )
