"""What the searches among DirectML's and onnxruntime's releases share."""

from collections.abc import Iterable
from dataclasses import replace

from ..._trial.lab import Lab
from ..._util.errors import InputError, MachineError
from ..._util.version import Version
from ..options import Options
from ..question import Conclusion, Doubt, Finding, Question


def question_of(
    options: Options, offered: Iterable[Version], known: Iterable[Version], own: Version | None
) -> Question:
    def in_range(releases: Iterable[Version]) -> tuple[Version, ...]:
        return tuple(r for r in releases if not options.span or options.span.holds(r))

    if not (releases := in_range(offered)):
        raise InputError(f"No release lies in --range {options.span}.\nWiden it, or leave it out.")
    return Question(
        releases=releases,
        good=options.good,
        bad=options.bad,
        own=own,
        fault=options.fault,
        everything=options.everything,
        known=in_range(known),
    )


def require_fetched(lab: Lab) -> None:
    if lab.not_fetched and not any(record.ending for record, _ in lab.done):
        what, why = next(iter(lab.not_fetched.items()))
        raise MachineError(
            f"{what} could not be fetched, and nothing else could be tried: {why}.\n"
            "Check the network and run the same command again, or name another --source."
        )


def with_gaps(finding: Finding, lab: Lab, *, own_is_broken: bool = False) -> Finding:
    """Withdraws a claim about all releases where one that matters could not be tried."""
    require_fetched(lab)
    conclusion = finding.conclusion
    if conclusion is Conclusion.NO_FAULT and own_is_broken:
        doubt = Doubt.ANCHOR_UNTESTED
    elif conclusion in (Conclusion.NO_FAULT, Conclusion.NEVER_WORKED) and lab.not_fetched:
        doubt = Doubt.NOT_FETCHED
    elif conclusion is Conclusion.NEVER_WORKED and any(j.undecided for j in lab.judgements()):
        doubt = Doubt.NO_GOOD_SIDE
    else:
        return finding
    return replace(finding, conclusion=Conclusion.INCONCLUSIVE, doubt=doubt)
