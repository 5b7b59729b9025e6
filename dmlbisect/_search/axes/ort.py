"""--axis ort: the releases of onnxruntime, with one DLL or with each wheel's own."""

from collections.abc import Iterator
from dataclasses import replace

from ..._env import history
from ..._env.providers import CPU, DIRECTML
from ..._env.runtime import every_runtime, too_new
from ..._judge.judgement import Judgement, judge
from ..._judge.verdict import Verdict
from ..._report.words.answer import answer
from ..._report.words.facts import Facts
from ..._trial.kit import Kit
from ..._trial.log.result import Result
from ..._trial.setup import Setup
from ..._util.errors import InputError, MachineError
from ..._util.text import command_line, listed, without_flags
from ..._util.version import Version
from ..bisect import solve
from ..question import Question
from ..start import Study
from .baseline import choose_baseline
from .ordered import question_of, with_gaps


class Runtimes:
    """Tries a release on the CPU first, so that what it can't do at all is not held against it."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._on_cpu: dict[str, Judgement] = {}

    def attempt(self, setup: Setup) -> None:
        lab = self._study.lab
        if why := self._obstacle(setup):
            return lab.not_run(setup, why)
        return lab.attempt(setup)

    @property
    def differing(self) -> tuple[str, ...]:
        """The releases whose CPU is not as that of the reference."""
        found = [name for name, each in self._on_cpu.items() if each.verdict is Verdict.WRONG]
        return tuple(sorted(found, key=Version.parse))

    def notes(self) -> Iterator[str]:
        fixed = self._study.model_bench.reference.onnxruntime
        if not self._study.model_bench.reference.directml:
            yield f"The reference for every release is the CPU under onnxruntime {fixed}."
        if differing := self.differing:
            yield (
                f"The CPU's own results differ between releases: under {listed(differing)}, "
                f"{self._on_cpu[differing[0]].reason}. That is "
                "a finding about onnxruntime, and says nothing of which side is right."
            )

    def _obstacle(self, setup: Setup) -> str | None:
        lab, bench = self._study.lab, self._study.model_bench
        name, runtime = setup.onnxruntime, Version.parse(setup.onnxruntime)
        if problem := too_new(bench.model, runtime):
            return problem
        try:
            lab.space.sandboxes.get(runtime)
        except MachineError as error:
            why = lab.not_fetched[f"onnxruntime {name}"] = str(error).splitlines()[0]
            return f"not to be had: {why}"
        without_cpu = bench.reference.directml or setup.provider == CPU.key
        if without_cpu or name == bench.reference.onnxruntime:
            return None
        if name not in self._on_cpu:
            kit = Kit(replace(setup, provider=CPU.key, directml=None), None)
            logged = iter(lab.rig.logged(kit, None))
            record = next(logged, None) or lab.rig.run(kit, None)
            if record.ending and record.ending.died:
                record = next(logged, None) or lab.rig.run(kit, None)
            self._on_cpu[name] = judge([lab.rig.measure(record)])[0]
        found = self._on_cpu[name]
        failed = found.verdict.is_failure and found.verdict is not Verdict.WRONG
        return f"even on the CPU it {found.reason}" if failed else None


def bisect_runtimes(study: Study, dll: str | None, runtimes: Runtimes | None = None) -> Result:
    lab, question, runtimes = study.lab, _question(study, dll), runtimes or Runtimes(study)
    home = replace(study.home, directml=dll)
    setups = {release: replace(home, onnxruntime=str(release)) for release in question.releases}
    good = setups[question.good] if question.good else None
    choose_baseline(study, (setups[r] for r in reversed(question.window)), good, runtimes.attempt)
    tryer = lab.tryer(setups, runtimes.attempt)
    finding = with_gaps(solve(question, tryer.trials, tryer.attempt), lab)
    scene = study.scene(setups[finding.headline.first_bad] if finding.headline else home)
    result = answer(Facts(scene, question, finding, finding, home.onnxruntime))
    notes = [*runtimes.notes()]
    if result.conclusion == "never-worked":
        notes.append("So none of these releases of onnxruntime brought the fault.")
    ends = [result.last_good, result.first_bad]
    loaded = (trial.dll_version for end in ends for trial in scene.trials_at(end))
    dlls = list(dict.fromkeys(filter(None, loaded)))
    if result.conclusion == "regression" and len(dlls) > 1:
        notes.append(
            f"The DLL changed there too, from {dlls[0]} to {dlls[1]}, and may be at fault."
        )
        crossing = scene.seeking(finding.fault).again(
            "--axis", "wheel", "--good", f"{ends[0]}", "--bad", f"{ends[1]}"
        )
        words = ["dmlbisect", *without_flags(crossing, "--range")]
        result = replace(result, next_command=command_line(words))
    return replace(result, cpu_differs=runtimes.differing, notes=(*notes, *result.notes))


def _question(study: Study, dll: str | None) -> Question:
    options, space = study.options, study.lab.space
    low = options.good or (Version.parse(options.span.low) if options.span else None)
    offered = every_runtime(space, low, options.bad if options.good else None)
    for flag, version in (("--good", options.good), ("--bad", options.bad)):
        if version and version not in offered:
            raise InputError(
                f"{flag} {version}: {space.provider.package} has no such release to be had.\n"
                f"Choose one of {', '.join(map(str, every_runtime(space, None, None)))}."
            )
    known = history.WHEEL_RELEASES if space.provider is DIRECTML else ()
    own = study.installed.onnxruntime if study.installed and study.installed.exact else None
    question = question_of(options, offered, known, own)
    newer = [r for r in offered if dll and history.series_of(r).directml > Version.parse(dll)]
    return replace(question, mismatched=frozenset(newer))
