"""Saves the small case in the run folder, and confirms it in fresh processes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from .._env.runtime import newest_runtime, newest_windowsml
from .._env.sources.source import Unavailable
from .._formats.verdict import Verdict
from .._judge.judgement import Judgement, notes_of
from .._judge.make_case import make_case
from .._judge.reference import keep_inputs
from .._judge.verdict import verdict_on
from .._model import weights
from .._model.inputs.arrays import npz_bytes
from .._model.model import load, read_model
from .._search.outputs import describe_outputs
from .._trial.case import TestCase
from .._trial.log.answer import OutputRecord
from .._trial.log.explanation import SmallCase
from .._trial.log.folder import SMALL_INPUTS, SMALL_MODEL
from .._util import InputError, MachineError, files
from . import anonymise
from .case import Case
from .fault import Fault
from .predicate import Problem

_QUICK_BYTES, _PROTOBUF_BYTES = 16 << 20, 1 << 30
_LONGEST_TEXT = 20_000


def save(case: Case, fault: Fault, run_dir: Path, *, final: bool = False) -> bool:
    """Save `case`, and return whether its model is whole without the file of weights."""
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
    newest_runtime: str | None = None


def confirm(problem: Problem, case: Case) -> Confirmed | None:
    """Run the saved model as `run` would, and return None if the fault is gone."""
    runner, fault, whole = problem.runner, problem.fault, problem.case
    folder, like = whole.folder, whole.reference
    model, inputs = read_model(folder.path / SMALL_MODEL), keep_inputs(folder, [dict(case.feed)])
    try:
        like_it = whole.source, like.tolerance, whole.timeout
        small = make_case(runner, folder, model, inputs, *like_it)
    except InputError:
        return None
    outcomes = [
        verdict_on(runner, small, setup, baseline=fault.baseline_for(setup), log="write")
        for setup in fault.setups
    ]
    for setup, outcome in zip(fault.setups, outcomes, strict=True):
        seen = fault.seen_as(outcome.judgement.verdict, outcome.record.ending)
        if seen is not fault.expected_on(setup):
            return None
    opinion = "" if fault.good else _opinion(outcomes[0].judgement)
    outputs = describe_outputs(runner, small, outcomes, fault.bad)
    return Confirmed(outputs, opinion, _newest_runtime(problem, small))


def _newest_runtime(problem: Problem, small: TestCase) -> str | None:
    """Find the newest onnxruntime with the fault, since maintainers look at no other."""
    runner, fault = problem.runner, problem.fault
    dll = runner.dll(fault.bad)
    if not dll or fault.verdict is Verdict.SLOW or problem.is_out_of_time:
        return None
    with suppress(MachineError, Unavailable):
        for find in (newest_windowsml, newest_runtime):
            if (runtime := find(problem.space)) and runtime > fault.bad.runtime:
                setup = replace(fault.bad, onnxruntime=str(runtime), directml=str(dll.version))
                runner.provide(setup, dll)
                outcome = verdict_on(runner, small, setup, log="write")
                if fault.is_shown(outcome.judgement.verdict, outcome.record.ending):
                    return str(runtime)
    return None


def _opinion(judgement: Judgement) -> str:
    """Say which side the second opinions take, since no good release vouches for the CPU."""
    notes = [note for note in notes_of([judgement]) if "second opinion" in note]
    return "".join(f"On the small model, {note[0].lower()}{note[1:]}" for note in notes[:1])


def describe(
    case: Case, run_dir: Path, named: bool, outputs: tuple[OutputRecord, ...]
) -> SmallCase:
    """Describe the small model. `named` says whether the user's names are still in it."""
    path = run_dir / SMALL_MODEL
    text = onnx.printer.to_text(load(path)) if path.stat().st_size < _LONGEST_TEXT else ""
    names = ["the names of nodes and values"] if named else []
    return SmallCase(
        model_sha256=files.digest(path),
        inputs_sha256=files.digest(run_dir / SMALL_INPUTS),
        text=text if len(text) < _LONGEST_TEXT else "",
        user_data=(*anonymise.remaining(case), *names),
        outputs=outputs,
    )
