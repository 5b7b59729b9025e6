"""Before DirectML is blamed for an output that no setup gets right, the CPU is doubted too."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from onnx import TensorProto

from .._judge.verdict import Verdict
from .._model.edit import editable
from .._model.precision import widen
from .._model.randomness import with_fixed_randomness
from .._model.types import HALVES
from .._trial.compute import feeds
from .._trial.pool import patiently, run_worker
from .._trial.reference import RUNS, Output
from .._trial.trial import ModelRig
from .._util.text import listed, listed_briefly
from .start import Study


def never_good(study: Study) -> list[Output]:
    """Return the outputs that were measured, and that no trial gave right."""
    judged = [judgement.outputs for judgement in study.lab.judgements() if judgement.outputs]
    return [
        output
        for output in _doubtable(study)
        if judged and all(each.get(output.label) is not Verdict.GOOD for each in judged)
    ]


def doubting(study: Study, outputs: list[Output]) -> Study | None:
    """Return the study with second opinions on `outputs`, if any of those is against the CPU.

    Its trials start afresh, and come from the log.
    """
    if not any(map(study.model_bench.yardstick.is_disputed, outputs)):
        return None
    study.lab.space.progress.say("The CPU may be the wrong side, so the trials are judged again.")
    study.lab.forget()
    return _with_opinions(study, outputs)


def doubting_all(study: Study) -> Study:
    """Return the study for a lone trial, which has no other release to vouch for the CPU."""
    return _with_opinions(study, outputs) if (outputs := _doubtable(study)) else study


def _doubtable(study: Study) -> list[Output]:
    bench = study.bench
    if not bench or bench.options.tolerance or bench.reference.directml:
        return []
    return list(bench.yardstick.outputs())


def _with_opinions(study: Study, outputs: list[Output]) -> Study:
    bench = replace(study.model_bench, doubted=frozenset(output.label for output in outputs))
    study.lab.rig = ModelRig(bench)
    return replace(study, bench=bench)


def opinion_notes(study: Study, outputs: list[Output]) -> Iterator[str]:
    """Say which side the second opinions take, and name an fp16 overflow that is the cause."""
    if not outputs:
        return
    yardstick = study.model_bench.yardstick
    record, disputed = yardstick.opinions, list(filter(yardstick.is_disputed, outputs))
    if disputed:
        labels = listed_briefly([output.label for output in disputed])
        yield (
            f"The CPU may be the wrong side for {labels}. "
            "To judge against it all the same, give --rtol and --atol."
        )
    elif not record.opinions:
        yield "No second opinion on the CPU's outputs could be computed."
    elif not any(judgement.undecided for judgement in study.lab.judgements()):
        yield f"A second opinion sides with the CPU: {listed(record.opinions)}."
    overflows = [record.overflows[o.name] for o in outputs if o.name in record.overflows]
    if overflows and _is_right_in_fp32(study):
        yield (
            f"The cause is fp16 overflow: {overflows[0]}. The CPU computes that in fp32, and with "
            "the model in fp32 the provider is right too. Keep that node in fp32."
        )


def _is_right_in_fp32(study: Study) -> bool:
    lab, bench = study.lab, study.model_bench
    setup = next(record.setup for record, measured in lab.done if measured.differences)
    kit, variants = lab.kit(setup), lab.space.variants(bench.model)
    wide = editable(with_fixed_randomness(variants.original))
    widen(wide, HALVES, TensorProto.FLOAT)
    tasks = [(variants.file_of(wide, "wide"), feeds(bench.folder, bench.reference.inputs, RUNS))]
    runner, adapter = partial(run_worker, lab.space, kit.python(lab.space)), setup.adapter.index
    with (
        lab.space.progress.working("Trying the model in fp32"),
        patiently(runner, tasks, bench.timeout, adapter, kit.settings) as (ending, at),
    ):
        return bench.yardstick.judge_beside([], kit.record(ending), at).verdict is Verdict.GOOD
