"""Shows, in a fresh process, that an environment loads a DLL and is right with it."""

from collections.abc import Sequence
from dataclasses import replace

from ..._env import history
from ..._env.cache.dlls import Dll
from ..._env.pe import dll_version
from ..._env.runtime import newest_of, too_new
from ..._env.sandbox.installed import Installed
from ..._env.workspace import Workspace
from ..._formats.pinfile import Proof
from ..._formats.verdict import Verdict
from ..._judge.judgement import Judgement
from ..._judge.make_case import adapter_for, provided
from ..._judge.verdict import verdict_on
from ..._trial.case import TestCase
from ..._trial.evidence import Ending, lack_of_evidence
from ..._trial.pool import Python
from ..._trial.runner import Runner
from ..._trial.setup import Setup
from ..._util import MachineError, Version
from ..._worker.protocol import Adapter


def python_and_gpu(
    space: Workspace,
    runner: Runner,
    target: Installed,
    cases: Sequence[TestCase],
    adapter: str | None,
) -> tuple[Python, Adapter]:
    """Find what the proof will run on, so that a machine that can't prove fails before a change."""
    used = cases[0].folder.answer().setup.adapter if cases else None
    try:
        python, adapters = _python_of(space, runner, target)
        return python, adapter_for(space, adapters, adapter, target.onnxruntime, used)
    except MachineError as error:
        advice = "To pin without the proof, as on a build machine, give --no-proof."
        raise MachineError(f"{error}\n{advice}") from None


def prove(
    space: Workspace,
    runner: Runner,
    python: Python,
    gpu: Adapter,
    dll: Dll,
    cases: Sequence[TestCase],
) -> Proof | str:
    """Return the proof, or else what went wrong. Each model gets a process of its own."""
    setup, host = Setup("", str(dll.version), gpu), space.host_facts
    runner.provide(setup, dll, python)
    each: Sequence[TestCase | None] = cases
    for case in each or [None]:
        with space.progress.working("Proving the pin in a fresh process"):
            judgement, ending = _try(runner, setup, case)
        if judgement.verdict is not Verdict.GOOD:
            which = f" for {case.model.path.name}" if case and cases[1:] else ""
            return f"the verdict there{which} is {judgement.verdict.value} ({judgement.reason})"
    name, hashes = host.real_adapter or gpu.name, [case.model.sha256 for case in cases]
    models = next(iter(hashes), None), tuple(hashes[1:])
    return Proof(ending.report.onnxruntime, name, gpu.driver, host.name, *models)


def good_wheel(
    space: Workspace,
    runner: Runner,
    cases: Sequence[TestCase],
    target: Installed,
    adapter: str | None,
) -> tuple[Version, Version] | None:
    """Return the newest wheel that ships a good release and passes a trial, and that release."""
    answers = [case.folder.answer() for case in cases]
    trials = [t for a in answers for t in a.result.trials if t.onnxruntime == a.result.onnxruntime]
    good = {t.value for t in trials} - {t.value for t in trials if t.verdict != "good"}
    shipping = [series for series in reversed(history.SERIES) if str(series.directml) in good]
    try:
        for series in () if space.host.missing() else shipping[:2]:
            wheel = newest_of(space, series)
            if wheel and not any(too_new(case.model, wheel) for case in cases):
                adapters, used = runner.adapters(wheel), answers[0].setup.adapter
                setup = Setup(
                    str(wheel),
                    None,
                    adapter_for(space, adapters, adapter, target.onnxruntime, used),
                )
                if all(_try(runner, setup, case)[0].verdict is Verdict.GOOD for case in cases):
                    return wheel, dll_version(space.sandboxes.get(wheel).own_dll)
    except MachineError as error:
        space.progress.say(f"No wheel could be tried: {str(error).splitlines()[0]}")
    return None


def _try(runner: Runner, setup: Setup, case: TestCase | None) -> tuple[Judgement, Ending]:
    if case is None:
        with runner.execute(setup) as result:
            lack = lack_of_evidence(result.ending, setup, runner.sha256(setup))
        return Judgement(Verdict.UNTESTABLE if lack else Verdict.GOOD, lack or ""), result.ending
    # A run of the first release left random outputs out, and did not fix their values.
    if case.model.random_nodes and not case.reference.record.fixed_random:
        case = replace(case, file=case.model.path)
    if isinstance(case.source, Setup):  # The DLL that stood in for the CPU may be needed again.
        case = replace(case, source=provided(runner, case.source, case.folder.answer()))
    own = replace(setup, own=case.folder.answer().setup.own)
    outcome = verdict_on(runner, case, own, log="none")
    assert outcome.record.ending
    return outcome.judgement, outcome.record.ending


def _python_of(space: Workspace, runner: Runner, target: Installed) -> tuple[Python, list[Adapter]]:
    """Return the user's Python if it runs here, or else the host's on the user's packages."""
    assert target.python
    assert target.site
    theirs = Python(target.python, isolated=False)
    minor = target.python_minor
    own = space.host.own_python(range(minor, minor + 1))
    if own is None or target.python.suffix.lower() == ".exe":
        try:
            return theirs, runner.adapters_seen_by(theirs)
        except MachineError:
            if own is None:
                raise
    stand_in = Python(own[1], (target.site,))
    return stand_in, runner.adapters_seen_by(stand_in)
