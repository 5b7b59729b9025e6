"""Before DirectML is blamed for an output that no setup gets right, the CPU is doubted too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnx import TensorProto

from .._formats.verdict import Verdict
from .._judge.judgement import Judgement
from .._model.edit import editable
from .._model.precision import widen
from .._model.randomness import with_fixed_randomness
from .._model.types import HALVES
from .._trial.case import TestCase
from .._trial.reference import Output
from .._trial.runner import Outcome
from .._util import listed, listed_briefly
from .testbed import Testbed


def doubting_all(case: TestCase) -> TestCase:
    """Return the case for a single trial, which has no other release to vouch for the CPU."""
    return case.doubting(outputs) if (outputs := _doubtable_in(case)) else case


def _doubtable_in(case: TestCase) -> list[Output]:
    """Return the outputs on which a second opinion could overrule the reference."""
    reference = case.reference
    return [] if reference.record.directml or reference.tolerance else list(reference.outputs())


def never_good(bed: Testbed, judgements: Sequence[Judgement]) -> list[Output]:
    """Return the doubtable outputs that were measured, and that no trial gave right."""
    judged = [judgement.outputs for judgement in judgements if judgement.outputs]
    good = {label for each in judged for label, verdict in each.items() if verdict is Verdict.GOOD}
    doubtable = _doubtable_in(bed.model_case) if bed.reference and judged else []
    return [output for output in doubtable if output.label not in good]


def opinion_notes(
    bed: Testbed,
    outputs: list[Output],
    outcomes: Sequence[Outcome],
    judgements: Sequence[Judgement],
) -> Iterator[str]:
    """Say which side the second opinions take, and name an fp16 overflow that is the cause."""
    if not outputs:
        return
    reference = bed.model_case.reference
    record = reference.opinions
    if disputed := [output.label for output in outputs if reference.is_disputed(output)]:
        yield (
            f"The CPU may be the wrong side for {listed_briefly(disputed)}. "
            "To judge against it all the same, give --rtol and --atol."
        )
    elif not record.opinions:
        yield "No second opinion on the CPU's outputs could be computed."
    elif not any(judgement.undecided for judgement in judgements):
        yield f"A second opinion sides with the CPU: {listed(record.opinions)}."
    overflows = [record.overflows[o.name] for o in outputs if o.name in record.overflows]
    if overflows and _is_right_in_fp32(bed, outcomes):
        yield (
            f"The cause is fp16 overflow: {overflows[0]}. The CPU computes that in fp32, and with "
            "the model in fp32 the provider is right too. Keep that node in fp32."
        )


def _is_right_in_fp32(bed: Testbed, outcomes: Sequence[Outcome]) -> bool:
    setup = next(o.record.setup for o in outcomes if o.measurement.differences)
    variants = bed.space.variants(bed.model_case.model)
    wide = editable(with_fixed_randomness(variants.original))
    widen(wide, HALVES, TensorProto.FLOAT)
    case = replace(bed.model_case, file=variants.file_of(wide, "wide"))
    return bed.runner.trial(case, setup, log="none").judgement.verdict is Verdict.GOOD
