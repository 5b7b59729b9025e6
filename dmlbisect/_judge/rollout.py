"""Gives each step the state that the CPU has there, so that it can also be run on its own."""

from .._application.session_options import Pairs
from .._formats.tensor import open_tensor
from .._model.model import Model
from .._model.variants import Variants
from .._trial.case import TestCase, feeds_of
from .._trial.log.folder import RunFolder
from .._trial.log.records import InputTensors, ReferenceRecord
from .._trial.runner import Runner
from .._trial.setup import ReferenceSource, Setup
from .._util import InputError
from .cpu import for_reference
from .reference import failure_of


def rolled_out(
    runner: Runner,
    source: ReferenceSource,
    folder: RunFolder,
    variants: Variants,
    model: Model,
    steps: InputTensors,
    carry: Pairs,
) -> InputTensors:
    fed = {name for _, name in carry}

    def own_part(sets: InputTensors) -> InputTensors:
        return [sets[0], *({n: t for n, t in each.items() if n not in fed} for each in sets[1:])]

    for record in reversed(folder.records):
        if isinstance(record, ReferenceRecord) and record.model_sha256 == model.sha256:
            is_same = record.carry == carry and own_part(record.inputs) == own_part(steps)
            if is_same and folder.has(t for each in record.inputs for t in each.values()):
                return record.inputs
    file = variants.file_of(for_reference(variants.original), "reference")
    tasks, found = [(file, feeds_of(folder, steps[:-1], 1, carry))], steps[:1]
    with runner.run_reference(source, tasks, model.arithmetic) as result:
        sha256 = runner.sha256(source) if isinstance(source, Setup) else None
        if failure := failure_of(result.ending, model, source, sha256):
            raise failure
        for step, run in zip(steps[1:], result.ending.report.outputs[0], strict=True):
            given = {name: result.folder / run[output] for output, name in carry}
            renewed = {n: folder.keep_file(f) for n, f in given.items() if open_tensor(f).size}
            found.append(step | {name: found[-1][name] for name in fed} | renewed)
    return found


def why_not_shared(case: TestCase, pairs: Pairs) -> str:
    """Say why the outputs of state can't be written into their inputs, if they can't."""
    record, tensor = case.reference.record, case.folder.tensor
    for inputs, outputs in zip(record.inputs, record.outputs, strict=True):
        for output, fed in (pair for pair in pairs if pair[0] in outputs):
            before, after = tensor(inputs[fed]).shape, tensor(outputs[output].tensor).shape
            if before != after:
                return f"{fed!r} has the shape {[*before]}, and {output!r} has {[*after]}"
    return "" if pairs else "the model has no state that is known by its names"


def require_sharing(case: TestCase, pairs: Pairs) -> None:
    if why := why_not_shared(case, pairs):
        raise InputError(
            f"Past and present can't share a buffer: {why}.\n"
            "Give --buffers separate, or caches with room for each step, or name them by --carry."
        )
