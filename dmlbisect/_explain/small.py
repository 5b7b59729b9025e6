"""Saves the small case in the run folder, and confirms it in fresh processes."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import onnx

from .._core import files
from .._core.errors import InputError
from .._judge.evidence import Verdict
from .._judge.verdict import judge
from .._log.answer import OutputRecord
from .._log.explanation import SmallCase
from .._log.folder import SMALL_INPUTS, SMALL_MODEL
from .._model.inputs import npz_bytes
from .._model.model import load, read_model
from .._run.bench import Bench
from .._run.reference import reference_for
from .._run.summary import describe_outputs
from .._run.trial import run_trial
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
    inputs = [{name: folder.keep_array(case.feed[name]) for name in sorted(case.feed)}]
    sandbox = space.sandboxes.get(fault.bad.runtime)
    try:
        reference = reference_for(
            space, folder, model, inputs, sandbox, bench.options.timeout, crew.other.run
        )
    except InputError:
        return ()
    small = replace(bench, model=model, reference=reference)
    trials = []
    for setup in filter(None, (fault.bad, fault.good)):
        with closing(crew.fresh(setup)) as worker:
            trials.append(run_trial(small, setup.runtime, setup.dll, worker.run))
    done = [(trial, small.yardstick.measure(trial)) for trial in trials]
    on_bad, *on_good = (judgement.verdict for judgement in judge([m for _, m in done]))
    if fault.is_shown(on_bad, trials[0].ending) and all(v is Verdict.GOOD for v in on_good):
        return describe_outputs(small.yardstick, done, trials[0].value)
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
