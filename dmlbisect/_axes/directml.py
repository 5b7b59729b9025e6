"""The main axis: the releases of DirectML."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._answer.answer import answer
from .._answer.facts import Facts
from .._core import history
from .._core.errors import MachineError
from .._core.version import Version
from .._judge.evidence import Verdict
from .._log.result import Result
from .._log.setup import Setup
from .._run.runtime import made_for, too_new
from .._search.runtimes import NoOlderRuntime, search
from .._search.search import Trials
from .baseline import choose_baseline
from .ordered import question_of, with_gaps
from .study import Study

_UNKNOWN = Version(())  # the runtime of a program that has none, or hides it


@dataclass(frozen=True)
class _UnderRuntimes:
    study: Study

    def setup(self, runtime: Version, release: Version | None) -> Setup:
        text = str(release) if release else None
        return replace(self.study.home, onnxruntime=str(runtime), directml=text)

    def attempt(self, runtime: Version, release: Version, then: Sequence[Version] = ()) -> None:
        oldest = history.series_of(runtime).oldest_directml
        self.study.lab.attempt(self.setup(runtime, release), then=[r for r in then if r >= oldest])

    def verdicts(self, runtime: Version) -> Trials:
        lab = self.study.lab
        return lab.tryer({r: self.setup(runtime, r) for r in lab.catalog.versions}).trials()

    def runtime_for(self, release: Version) -> Version:
        space = self.study.lab.space
        try:
            if not (older := made_for(space, release)):
                where = "in the cache" if space.places.offline else "on the package index"
                raise NoOlderRuntime(f"no onnxruntime for DirectML {release} is {where}")
            if problem := too_new(self.study.model_bench.model, older):
                raise NoOlderRuntime(problem)
            space.progress.say(
                f"DirectML {release} raises, perhaps only because onnxruntime is too new for it. "
                f"Stepping back to onnxruntime {older}."
            )
            space.sandboxes.get(older)
        except MachineError as error:
            raise NoOlderRuntime(str(error).splitlines()[0]) from None
        return older


def bisect_directml(study: Study) -> Result:
    lab, options, releases, home = study.lab, study.options, study.releases, study.home
    runtime, under = Version.find(home.onnxruntime) or _UNKNOWN, _UnderRuntimes(study)
    shipped = history.series_of(runtime).directml if home.onnxruntime else releases.own
    question = question_of(options, lab.catalog.versions, history.DIRECTML_RELEASES, releases.own)
    question = question.under(shipped or _UNKNOWN)
    good = under.setup(runtime, options.good) if options.good else None
    choose_baseline(study, (under.setup(runtime, r) for r in reversed(question.window)), good)
    for file in releases.unusable:
        lab.not_run(replace(home, directml=str(file.path)), file.reason)
    fixed = options.ort or options.command or options.fault is Verdict.SLOW
    outcome = search(under, question, runtime, may_step_back=not fixed)
    broken = any(file.own for file in releases.unusable) and not question.bad
    finding = with_gaps(outcome.finding, lab, own_is_broken=broken)
    setup = under.setup(outcome.runtime, finding.recommended)
    dll = lab.kit(setup).dll if finding.recommended else None
    return answer(
        Facts(
            scene=study.scene(setup),
            question=question,
            finding=finding,
            first=outcome.first,
            own_runtime=home.onnxruntime,
            recommended_dll=dll.path if dll else None,
            still_hidden=outcome.still_hidden,
        )
    )
