"""The main axis: the releases of DirectML."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..._env import history
from ..._env.runtime import limits_of, made_for
from ..._judge.verdict import Verdict
from ..._report.words.answer import answer
from ..._report.words.facts import Facts, OutputFinding
from ..._trial.conversion import obstacle_to, save_converted
from ..._trial.log.result import Result
from ..._trial.setup import Setup
from ..._util.errors import MachineError
from ..._util.version import Version
from ..bisect import Trials
from ..question import Question
from ..start import Study
from ..step_back import NoOlderRuntime, search
from .baseline import choose_baseline
from .ordered import question_of, with_gaps

_UNKNOWN = Version(())  # the runtime of a program that has none, or hides it


@dataclass(frozen=True)
class _UnderRuntimes:
    study: Study
    output: str | None = None  # the label of the one output that is judged
    ready: dict[Version, str] = field(default_factory=dict)  # older runtimes, and their obstacles

    def setup(self, runtime: Version, release: Version | None) -> Setup:
        text = str(release) if release else None
        return replace(self.study.home, onnxruntime=str(runtime), directml=text)

    def attempt(self, runtime: Version, release: Version, then: Sequence[Version] = ()) -> None:
        oldest = history.series_of(runtime).oldest_directml
        self.study.lab.attempt(self.setup(runtime, release), then=[r for r in then if r >= oldest])

    def verdicts(self, runtime: Version) -> Trials:
        lab = self.study.lab
        setups = {release: self.setup(runtime, release) for release in lab.catalog.versions}
        return lab.tryer(setups, output=self.output).trials()

    def converted_for(self) -> tuple[Version, ...]:
        """Return the older runtimes that were given a converted model."""
        usable = (runtime for runtime, obstacle in self.ready.items() if not obstacle)
        return tuple(r for r in usable if limits_of(self.study.model_bench.model, r))

    def runtime_for(self, release: Version) -> Version:
        space = self.study.lab.space
        try:
            if not (older := made_for(space, release)):
                where = "in the cache" if space.places.offline else "on the package index"
                raise NoOlderRuntime(f"no onnxruntime for DirectML {release} is {where}")
            if older not in self.ready:
                space.progress.say(
                    f"onnxruntime may be too new for DirectML {release}. "
                    f"Stepping back to onnxruntime {older}."
                )
                self.ready[older] = obstacle_to(self.study.model_bench, older)
            if self.ready[older]:
                raise NoOlderRuntime(self.ready[older])
            space.sandboxes.get(older)
        except MachineError as error:
            raise NoOlderRuntime(str(error).splitlines()[0]) from None
        return older


def bisect_directml(study: Study) -> Result:
    lab, options, releases, home = study.lab, study.options, study.releases, study.home
    runtime, under = Version.find(home.onnxruntime) or _UNKNOWN, _UnderRuntimes(study)
    shipped = history.series_of(runtime).directml if home.onnxruntime else releases.own
    question = question_of(options, lab.catalog.versions, history.DIRECTML_RELEASES, releases.own)
    ends = Version.parse(lab.space.host_facts.oldest_directml), history.SERIES[-1].oldest_directml
    too_old = frozenset(release for release in question.releases if ends[0] <= release < ends[1])
    question = replace(question.under(shipped or _UNKNOWN), too_old=too_old)
    good = under.setup(runtime, options.good) if options.good else None
    choose_baseline(study, (under.setup(runtime, r) for r in reversed(question.window)), good)
    for file in releases.unusable:
        lab.not_run(replace(home, directml=str(file.path)), file.reason)
    fixed = options.ort or options.command or options.fault is Verdict.SLOW
    outcome = search(under, question, runtime, may_step_back=not fixed)
    broken = any(file.own for file in releases.unusable) and not question.bad
    finding = with_gaps(outcome.finding, lab, own_is_broken=broken)
    outputs = tuple(_outputs(under, question, runtime, may_step_back=not fixed))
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
            converted=save_converted(study.bench, outcome.runtime) if study.bench else None,
            converted_for=under.converted_for(),
            outputs=outputs,
        )
    )


def _outputs(
    under: _UnderRuntimes, question: Question, runtime: Version, *, may_step_back: bool
) -> Iterator[OutputFinding]:
    """Search again for each wrong output, if one is good in a trial that is not good as a whole."""
    bench, judgements = under.study.bench, under.study.lab.judgements()
    first = next((each for each in judgements if each.verdict is Verdict.WRONG), None)
    if not (bench and first and question.fault in (None, Verdict.WRONG)):
        return
    wrong = [o for o in bench.yardstick.outputs() if first.outputs[o.label] is Verdict.WRONG]
    mixed = (j for j in judgements if j.outputs and j.verdict is not Verdict.GOOD)
    if not any(j.outputs[output.label] is Verdict.GOOD for j in mixed for output in wrong):
        return
    asked = replace(question, fault=Verdict.WRONG)
    for output in wrong:
        alone = replace(under, output=output.label)
        found = search(alone, asked, runtime, may_step_back=may_step_back)
        if stretch := found.finding.headline:
            yield OutputFinding(
                output.name, output.label, found.finding.conclusion, stretch, found.runtime
            )
