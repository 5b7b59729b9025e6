"""Shows, in a fresh process, that an environment loads a DLL and is right with it."""

import re

from ..._env import history
from ..._env.pe import dll_version
from ..._env.runtime import newest_of, too_new
from ..._env.sandbox.installed import Installed
from ..._env.workspace import Workspace
from ..._judge.judgement import Judgement
from ..._judge.verdict import Verdict
from ..._trial.compute import feeds
from ..._trial.evidence import Ending, Wanted, lack_of_evidence
from ..._trial.finished import FinishedRun, adapter_for
from ..._trial.log.records import TrialRecord
from ..._trial.pool import Python, list_adapters, python_in, run_worker
from ..._trial.reference import RUNS, Yardstick
from ..._trial.setup import Setup
from ..._trial.worker.protocol import Adapter
from ..._util import files
from ..._util.errors import MachineError
from ..._util.version import Version
from .pinfile import Proof


class Prover:
    """Made before anything is changed, so that a machine that can't prove is told in time."""

    def __init__(
        self, space: Workspace, target: Installed, run: FinishedRun | None, adapter: str | None
    ) -> None:
        self._space, self._run = space, run
        try:
            self._python, adapters = _python_of(space, target)
            self.adapter = adapter_for(adapters, adapter, target.onnxruntime, run)
        except MachineError as error:
            raise MachineError(
                f"{error}\nTo pin without the proof, as on a build machine, give --no-proof."
            ) from None

    @property
    def is_their_python(self) -> bool:
        return not self._python.isolated

    def prove(self, sha256: str) -> Proof | str:
        """The proof, or what went wrong."""
        facts = self._space.host_facts
        with self._space.progress.working("Proving the pin in a fresh process"):
            judgement, ending = _try(self._space, self._python, self.adapter, sha256, self._run)
        if judgement.verdict is not Verdict.GOOD:
            return f"the verdict there is {judgement.verdict.value} ({judgement.reason})"
        return Proof(
            onnxruntime=ending.report.onnxruntime,
            adapter=facts.real_adapter or self.adapter.name,
            driver=self.adapter.driver,
            host=facts.name,
            model_sha256=self._run.model.sha256 if self._run else None,
        )


def good_wheel(
    space: Workspace, run: FinishedRun, target: Installed, adapter: str | None
) -> tuple[Version, Version] | None:
    """The newest wheel that ships a good release and passes a trial as it is, and that release."""
    result = run.answer.result
    trials = [trial for trial in result.trials if trial.onnxruntime == result.onnxruntime]
    good = {t.value for t in trials} - {t.value for t in trials if t.verdict != "good"}
    shipping = [series for series in reversed(history.SERIES) if str(series.directml) in good]
    try:
        if space.host.missing():
            return None
        for series in shipping[:2]:
            if (wheel := newest_of(space, series)) and not too_new(run.model, wheel):
                box = space.sandboxes.get(wheel)
                python = python_in(space, box)
                gpu = adapter_for(list_adapters(space, python), adapter, target.onnxruntime, run)
                with space.progress.working(f"Trying the wheel {wheel} as it is"):
                    judgement, _ = _try(space, python, gpu, files.digest(box.own_dll), run)
                if judgement.verdict is Verdict.GOOD:
                    return wheel, dll_version(box.own_dll)
    except MachineError as error:
        space.progress.say(f"No wheel could be tried: {str(error).splitlines()[0]}")
    return None


def _try(
    space: Workspace, python: Python, adapter: Adapter, sha256: str, run: FinishedRun | None
) -> tuple[Judgement, Ending]:
    if run is None:
        with run_worker(space, python, [], adapter.index, timeout=120) as (ending, _):
            lack = lack_of_evidence(ending, Wanted(sha256, adapter))
            return Judgement(Verdict.UNTESTABLE, lack) if lack else Judgement(Verdict.GOOD), ending
    answer = run.answer
    yardstick = Yardstick(run.folder, answer.reference, answer.asked.tolerance)
    fixed = answer.reference.fixed_random  # an older run has left its random outputs out
    model = space.variants(run.model).for_trial(None) if fixed else run.model.path
    tasks = [(model, feeds(run.folder, answer.reference.inputs, RUNS))]
    with run_worker(space, python, tasks, adapter.index, answer.asked.timeout) as (ending, at):
        record = TrialRecord("", Setup("", None, adapter), "", sha256, ending)
        return yardstick.judge_beside(answer.trials, record, at), ending


def _python_of(space: Workspace, target: Installed) -> tuple[Python, list[Adapter]]:
    """Their Python, with all that it loads at start. Else the host's, on their packages."""
    assert target.python
    assert target.site
    theirs = Python(target.python, isolated=False)
    wheels = "".join(w.read_text() for w in target.site.glob("onnxruntime_directml-*/WHEEL"))
    minor = int(match[1]) if (match := re.search(r"Tag: cp3(\d+)", wheels)) else 11
    own = space.host.own_python(range(minor, minor + 1))
    if own is None or target.python.suffix.lower() == ".exe":
        try:
            return theirs, list_adapters(space, theirs)
        except MachineError:
            if own is None:
                raise
    stand_in = Python(own[1], (target.site,))
    return stand_in, list_adapters(space, stand_in)
