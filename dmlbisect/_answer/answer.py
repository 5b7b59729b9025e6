"""Builds the result of a search among releases, with the command to type next."""

from .._core.text import without_flags
from .._core.version import Version
from .._log.result import Interval, Result
from .._search.question import Conclusion, Doubt, Stretch
from .._search.stretches import suspects
from .facts import Facts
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
        recommended=_text(finding.recommended),
        recommended_dll=str(facts.recommended_dll) if facts.recommended_dll else None,
        reproduced=facts.reproduced,
        intervals=tuple(map(_interval, finding.stretches)),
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


def _next(facts: Facts) -> list[str]:
    finding, question, scene = facts.finding, facts.question, facts.scene
    found = finding.conclusion in (Conclusion.REGRESSION, Conclusion.FIXED)
    if found and facts.own_is_bad and scene.axis == "directml" and scene.reference:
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
    seen = [verdict for _, verdict in sorted(finding.verdicts.items()) if verdict.is_failure]
    if finding.fault is None and seen:
        return scene.again("--fault", seen[-1].value)
    return scene.report() if finding.conclusion is Conclusion.NO_FAULT else ["doctor"]
