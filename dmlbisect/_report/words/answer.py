"""Builds the result of a search among releases, with the command to type next."""

from ..._search.question import Conclusion, Doubt, Stretch
from ..._search.stretches import suspects
from ..._trial.log.result import Interval, OutputInterval, Result
from ..._util.text import without_flags
from ..._util.version import Version
from .facts import Facts, OutputFinding
from .headline import headline
from .notes import notes


def answer(facts: Facts) -> Result:
    finding, stretch = facts.finding, facts.finding.headline
    return facts.scene.result(
        finding.conclusion,
        finding.fault,
        headline(facts),
        notes(facts),
        _next(facts),
        finding.flaky,
        last_good=_text(stretch.last_good) if stretch else None,
        first_bad=_text(stretch.first_bad) if stretch else None,
        fixed_in=_text(stretch.fixed_in) if stretch else None,
        suspects=tuple(map(str, suspects(stretch, facts.question.existing))) if stretch else (),
        recommended=_text(facts.recommended),
        recommended_dll=str(facts.recommended_dll)
        if facts.recommended and facts.recommended_dll
        else None,
        reproduced=facts.reproduced,
        intervals=tuple(map(_interval, finding.stretches)),
        output_intervals=tuple(map(_output_interval, facts.outputs)),
        converted_model=str(facts.converted) if facts.converted else None,
    )


def _text(version: Version | None) -> str | None:
    return str(version) if version else None


def _interval(stretch: Stretch) -> Interval:
    return Interval(
        fault=stretch.fault.value,
        last_good=_text(stretch.last_good),
        first_bad=str(stretch.first_bad),
        fixed_in=_text(stretch.fixed_in),
    )


def _output_interval(found: OutputFinding) -> OutputInterval:
    return OutputInterval(
        output=found.name,
        conclusion=found.conclusion.value,
        last_good=_text(found.stretch.last_good),
        first_bad=str(found.stretch.first_bad),
        fixed_in=_text(found.stretch.fixed_in),
        onnxruntime=str(found.runtime),
    )


def _next(facts: Facts) -> list[str]:
    finding, question, scene = (
        facts.finding,
        facts.question,
        facts.scene.seeking(facts.finding.fault),
    )
    found = finding.conclusion in (Conclusion.REGRESSION, Conclusion.FIXED)
    pins = found and facts.own_is_bad and facts.keeps_runtime
    if pins and scene.axis == "directml" and scene.reference:
        return ["pin", str(scene.run_dir), *scene.own_setup]
    if finding.conclusion is Conclusion.FLAKY:
        return scene.report()
    if finding.conclusion not in (Conclusion.NO_FAULT, Conclusion.INCONCLUSIVE):
        return scene.explain()
    if settling := scene.settling():
        return settling
    ends = question.good or question.bad
    if finding.doubt in (Doubt.NOT_FETCHED, Doubt.UNCONFIRMED) or ends:
        return scene.again()
    if finding.hidden and "--ort" in scene.arguments and scene.axis == "directml":
        return without_flags(scene.again(), "--ort")
    if finding.headline:
        return scene.explain()
    seen = [verdict for _, verdict in sorted(finding.verdicts.items()) if verdict.is_failure]
    if finding.fault is None and seen and not scene.undecided:
        return scene.again("--fault", seen[-1].value)
    ran = finding.conclusion is Conclusion.NO_FAULT or scene.undecided
    return scene.report() if ran else ["doctor"]
