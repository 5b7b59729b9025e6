"""Names an fp16 overflow, where that is why a model is wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from .._formats.verdict import Verdict
from .._model.edit import editable, outputs_holding, pruned
from .._model.precision import widen
from .._model.randomness import with_fixed_randomness
from .._model.ranges import Ends, Regions
from .._model.suspects import LARGEST_HALF, OverflowProbe
from .._model.types import HALVES
from .._trial.case import TestCase, feeds_of
from .._trial.feeds import Feed
from .._trial.runner import Runner
from .._util import Version
from .cpu import cpu_for, for_reference
from .judgement import Judgement
from .verdict import Outcome, verdict_on


def may_be_out_of_range(case: TestCase, judgement: Judgement) -> bool:
    """Tell whether an fp16 model is wrong, and the CPU is there to measure its values."""
    is_wrong = judgement.verdict is Verdict.WRONG
    return is_wrong and case.model.arithmetic.is_half and isinstance(case.source, Version)


def overflow_notes(runner: Runner, case: TestCase, outcome: Outcome) -> Iterator[str]:
    """Yield a note if a tensor overflows, and the provider is right with the model in fp32."""
    if not may_be_out_of_range(case, outcome.judgement):
        return
    if not (overflow := _first_overflow(runner, case, outcome.judgement)):
        return
    variants = runner.space.variants(case.model)
    wide = editable(with_fixed_randomness(variants.original))
    widen(wide, HALVES, TensorProto.FLOAT)
    in_fp32 = replace(case, file=variants.file_of(wide, "wide"))
    if verdict_on(runner, in_fp32, outcome.record.setup).judgement.verdict is Verdict.GOOD:
        yield (
            f"The cause is fp16 overflow: {overflow}, while fp16 ends at {LARGEST_HALF}. The CPU "
            "computes that in fp32, and with the model in fp32 the provider is right too. It is "
            "the model's precision, and `fix` keeps that part in fp32."
        )


def ends_of(runner: Runner, case: TestCase, feeds: Sequence[Feed] = ()) -> Ends:
    """Return how far each fp16 tensor reaches above 0 and below it, by default on all inputs."""
    record = case.reference.record
    probe = OverflowProbe.of(for_reference(runner.space.variants(case.model).original))
    with cpu_for(runner, case) as cpu:
        feeds = feeds or feeds_of(case.folder, record.inputs, 1, record.carry)
        runs = cpu.run(probe.model, feeds, optimised=False)
        seen = [probe.ends({n: float(np.load(run[n])) for n in probe.extremes}) for run in runs]
    return {
        name: (max(each[name][0] for each in seen), max(each[name][1] for each in seen))
        for name in (seen[0] if seen else ())
    }


def _first_overflow(runner: Runner, case: TestCase, judgement: Judgement) -> str:
    """Look at the first output that is wrong, on its own set of inputs."""
    verdicts = judgement.outputs
    wrong = next(o for o in case.reference.outputs() if verdicts.get(o.label) is Verdict.WRONG)
    model = runner.space.variants(case.model).original
    model = pruned(model, outputs_holding(model, [wrong.name]))
    feeds = feeds_of(case.folder, [case.reference.record.inputs[wrong.number]], 1)
    return Regions(model, ends_of(runner, case, feeds)).first_overflow
