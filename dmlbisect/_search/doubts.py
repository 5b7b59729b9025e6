"""Before DirectML is blamed for an output that no setup gets right, the CPU is doubted too."""

from collections.abc import Iterator
from dataclasses import replace

from onnx import TensorProto

from .._judge.verdict import Verdict
from .._model.edit import editable
from .._model.precision import widen
from .._model.randomness import with_fixed_randomness
from .._model.types import HALVES
from .._trial.case import TestCase
from .._trial.reference import Output
from .._util.text import listed, listed_briefly
from .answer import Answer
from .search import Search


def doubtable(search: Search) -> list[Output]:
    """Return the outputs on which a second opinion could overrule the reference."""
    return _doubtable_in(search.model_case) if search.reference else []


def doubting_all(case: TestCase) -> TestCase:
    """Return the case for a lone trial, which has no other release to vouch for the CPU."""
    return case.doubting(outputs) if (outputs := _doubtable_in(case)) else case


def _doubtable_in(case: TestCase) -> list[Output]:
    reference = case.reference
    return [] if reference.record.directml or reference.tolerance else list(reference.outputs())


def never_good(search: Search) -> list[Output]:
    """Return the doubtable outputs that were measured, and that no trial gave right."""
    judged = [judgement.outputs for judgement in search.judgements() if judgement.outputs]
    good = {label for each in judged for label, verdict in each.items() if verdict is Verdict.GOOD}
    return [output for output in doubtable(search) if judged and output.label not in good]


def search_with_doubts(search: Search) -> Answer:
    """Search, and search again from the log if a second opinion is against the CPU."""
    answer = search.axis.search(search)
    doubtful = never_good(answer.search)
    if doubtful and any(map(answer.search.model_case.reference.is_disputed, doubtful)):
        search.say("The CPU may be the wrong side, so the trials are judged again.")
        answer = search.axis.search(search.restarted(case=search.model_case.doubting(doubtful)))
    return answer.with_notes(*opinion_notes(answer.search, doubtful))


def opinion_notes(search: Search, outputs: list[Output]) -> Iterator[str]:
    """Say which side the second opinions take, and name an fp16 overflow that is the cause."""
    if not outputs:
        return
    reference = search.model_case.reference
    record = reference.opinions
    if disputed := [output.label for output in outputs if reference.is_disputed(output)]:
        yield (
            f"The CPU may be the wrong side for {listed_briefly(disputed)}. "
            "To judge against it all the same, give --rtol and --atol."
        )
    elif not record.opinions:
        yield "No second opinion on the CPU's outputs could be computed."
    elif not any(judgement.undecided for judgement in search.judgements()):
        yield f"A second opinion sides with the CPU: {listed(record.opinions)}."
    overflows = [record.overflows[o.name] for o in outputs if o.name in record.overflows]
    if overflows and _is_right_in_fp32(search):
        yield (
            f"The cause is fp16 overflow: {overflows[0]}. The CPU computes that in fp32, and with "
            "the model in fp32 the provider is right too. Keep that node in fp32."
        )


def _is_right_in_fp32(search: Search) -> bool:
    setup = next(o.record.setup for o in search.outcomes if o.measurement.differences)
    variants = search.space.variants(search.model_case.model)
    wide = editable(with_fixed_randomness(variants.original))
    widen(wide, HALVES, TensorProto.FLOAT)
    case = replace(search.model_case, file=variants.file_of(wide, "wide"))
    return search.runner.trial(case, setup, log="none").judgement.verdict is Verdict.GOOD
