"""Builds the result of a run, with the command to type next."""

from .._core.text import command_line
from .._core.version import Version
from .._log.result import Interval, Result
from .._search.question import Conclusion, Doubt, Stretch
from .._search.stretches import suspects
from .facts import Facts
from .headline import headline
from .notes import notes
from .trials import tally


def answer(facts: Facts) -> Result:
    finding, stretch = facts.finding, facts.finding.headline
    recommended = finding.recommended
    return Result(
        fault=finding.fault.value if finding.fault else None,
        onnxruntime=str(facts.outcome.runtime),
        conclusion=finding.conclusion.value,
        last_good=_text(stretch.last_good) if stretch else None,
        first_bad=_text(stretch.first_bad) if stretch else None,
        fixed_in=_text(stretch.fixed_in) if stretch else None,
        suspects=tuple(map(str, suspects(stretch, facts.question.releases))) if stretch else (),
        recommended=_text(recommended),
        recommended_dll=str(facts.dll_paths[recommended]) if recommended else None,
        reproduced=facts.reproduced,
        headline=headline(facts),
        notes=tuple(notes(facts)),
        next_command=command_line(["dmlbisect", *_next(facts)]),
        counts={
            value: tally([trial for trial in facts.answering_trials if trial.value == value])
            for value in map(str, finding.flaky)
        },
        reference_onnxruntime=facts.reference.onnxruntime,
        host=facts.host.name,
        adapter=facts.adapter,
        driver=facts.driver,
        model_sha256=facts.reference.model_sha256,
        run_dir=str(facts.run_dir),
        intervals=tuple(map(_interval, finding.stretches)),
        trials=tuple(facts.trials),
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
    finding, question, given = facts.finding, facts.question, facts.arguments
    fault = ["--fault", question.fault.value] if question.fault else []
    if finding.conclusion in (Conclusion.REGRESSION, Conclusion.FIXED) and facts.own_is_bad:
        return ["pin", str(facts.run_dir), *facts.own_setup]
    if finding.conclusion is Conclusion.FLAKY:
        return ["report", str(facts.run_dir)]
    if finding.conclusion not in (Conclusion.NO_FAULT, Conclusion.INCONCLUSIVE):
        return [
            "explain",
            str(facts.run_dir),
            *_without("--python", _without("--dir", facts.own_setup)),
        ]
    if close := [trial.reject_atol for trial in facts.answering_trials if trial.reject_atol]:
        return ["run", *given, *fault, "--rtol", "0", "--atol", f"{min(close):g}"]
    if finding.doubt in (Doubt.NOT_FETCHED, Doubt.UNCONFIRMED) or question.good or question.bad:
        return ["run", *given, *fault]
    if finding.hidden and "--ort" in given:
        return ["run", *_without("--ort", given), *fault]
    seen = [verdict for _, verdict in sorted(finding.verdicts.items()) if verdict.is_failure]
    if finding.fault is None and seen:
        return ["run", *given, "--fault", seen[-1].value]
    if "pypi" in given and not {"nuget", "--offline"} & {*given}:
        return ["run", *given, *fault, "--source", "nuget"]  # it has the releases that no wheel has
    return ["doctor"]


def _without(flag: str, words: list[str]) -> list[str]:
    at = words.index(flag) if flag in words else len(words)
    return words[:at] + words[at + 2 :]
