"""Brings the nodes that onnxruntime leaves to the CPU back to DirectML."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from onnx import ModelProto

from .._faults.fault import KnownFault
from .._faults.left_on_cpu import (
    DEFINED,
    LEFT_ON_CPU,
    Left,
    count_of,
    is_dft_in_fp16,
    left_on_cpu,
    shown_in_a_run,
)
from .._faults.rewrites.definition import BY_DEFINITION
from .._faults.rewrites.widening import IN_FP32
from .._faults.rule import NO_REWRITE, Applied, Rule, nodes_of
from .._faults.scope import NotApplicable
from .._model import graph
from .._model.convert import NotConvertible, converted
from .._model.edit import editable
from .._util import Version, listed_briefly
from .draft import Attempt, Draft, ModelToCure
from .known import observations_for, only_equal_ones, with_known_rewrites
from .loop import RewriteLoop
from .proof import applying, proved
from .second_size import at_second_size

_FIRST_WITH_UNEVEN_SPLIT = 18
# Gelu's definition is its very formula, so it takes no condition on extreme values.
_REPLACEMENTS = [
    Rule(
        LEFT_ON_CPU,
        f"DirectML has no {op}, so onnxruntime leaves it to the CPU.",
        lambda node, scope, op=op: (  # type: ignore[misc]
            node.op_type == op and graph.is_standard(node) and scope.from_data(*node.output)
        ),
        replace(BY_DEFINITION, conditions=()) if op == "Gelu" else BY_DEFINITION,
    )
    for op in DEFINED
]
_REPLACEMENTS.append(
    Rule(
        LEFT_ON_CPU,
        "onnxruntime leaves a DFT in fp16 to the CPU, which computes it in fp32 too.",
        lambda node, scope: is_dft_in_fp16(node, scope) and scope.from_data(*node.output),
        replace(IN_FP32, conditions=()),
    )
)


def work_on_cpu(attempt: Attempt) -> Left:
    """Return the nodes that do real work, of those that ran on the CPU in the attempt."""
    if not attempt.cpu_ops:
        return {}
    return shown_in_a_run(left_on_cpu(attempt.draft.model, attempt.setup.runtime), attempt.cpu_ops)


def brought_back(
    loop: RewriteLoop, start: Attempt, faults: Sequence[KnownFault], note: Callable[[str], object]
) -> Attempt:
    """Return a good attempt with fewer nodes on the CPU, or else `start`."""
    to_cure = loop.to_cure
    if not any(gap.is_fixable for gap in work_on_cpu(start)):
        return start
    draft = _with_kernels(to_cure, start.draft, start.setup.runtime, note)
    if draft is start.draft:
        return start
    # A node that DirectML now gets may have a fault there.
    observed = observations_for(to_cure, faults, draft)
    known = with_known_rewrites(draft, faults, observed, note)
    draft = only_equal_ones(to_cure, known, observed, note, draft)
    tried = to_cure.attempt(draft, start.setup, timed=True)
    to_cure.space.progress.say(f"With its nodes brought back from the CPU: {tried.verdict_words}")
    tried = loop.cure(tried)
    if tried.is_good:
        tried = replace(tried, draft=proved(to_cure, tried.draft))
    if tried.is_good and not tried.draft.equality.difference:
        tried = at_second_size(loop, tried, RewriteLoop.cure, note)
    if obstacle := _obstacle(start, tried):
        note(f"The nodes on the CPU were left there. With them on DirectML, {obstacle}.")
        return start
    return tried


def _obstacle(start: Attempt, tried: Attempt) -> str:
    if not tried.is_good:
        return f"the model is {tried.verdict_words}"
    before, after = (count_of(work_on_cpu(each)) for each in (start, tried))
    return tried.draft.equality.difference or ("" if after < before else "no fewer ran on the CPU")


def _with_kernels(
    to_cure: ModelToCure, draft: Draft, runtime: Version, note: Callable[[str], object]
) -> Draft:
    """Write out the operators that DirectML lacks, and lower the opset as far as that helps."""
    defined = applying(to_cure, draft, _REPLACEMENTS, {})
    if difference := defined.equality.difference:
        note(f"No operator was replaced, since {difference}.")
        defined = draft
    left = left_on_cpu(defined.model, runtime)
    for opset in sorted({gap.opset for gap in left if gap.opset}):
        try:
            lowered = proved(to_cure, _lowered(defined, opset, left))
        except NotConvertible as lack:
            note(f"The opset was not lowered to {opset}, since {lack}.")
            continue
        if not (difference := lowered.equality.difference):
            return lowered
        note(f"The opset was not lowered to {opset}, since {difference}.")
    return defined


def _lowered(draft: Draft, opset: int, left: Left) -> Draft:
    if opset < _FIRST_WITH_UNEVEN_SPLIT and not _splits_evenly(draft.model):
        raise NotConvertible("a Split may have parts of unequal size, which that opset lacks")
    gaps = [gap for gap in left if gap.opset >= opset]
    present = graph.opset_of(draft.model)
    operators = listed_briefly([*dict.fromkeys(gap.operator for gap in gaps)])
    why = f"In opset {present}, onnxruntime leaves {operators} to the CPU."
    words = f"lowered the model's opset to {opset}"
    rule = Rule(LEFT_ON_CPU, why, lambda node, scope: False, replace(NO_REWRITE, words=words))
    change = Applied(rule, tuple(name for gap in gaps for name in left[gap]), words=words)
    model = converted(draft.model, draft.model.ir_version, opset)
    return Draft(model, (*draft.changes, change), draft.equality, (*draft.unproved, change))


def _splits_evenly(model: ModelProto) -> bool:
    for node, scope in nodes_of(editable(model)):
        if node.op_type == "Split" and (parts := graph.attribute(node, "num_outputs")):
            try:
                size = scope.proved.sizes(node.input[0])[graph.attribute(node, "axis", 0)]
            except NotApplicable:
                return False
            if size is None or size % parts:
                return False
    return True
