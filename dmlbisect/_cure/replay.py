"""Makes the changes again that a kit found on another machine."""

from collections.abc import Iterator
from dataclasses import replace

from onnx import ModelProto, NodeProto

from .._faults.catalogue import FAULTS
from .._faults.general import UNCATALOGUED, general_rewrites_for
from .._faults.rewrites.jobs import CUT
from .._faults.rewrites.widening import IN_FP32
from .._faults.rule import Rule, name_of, nodes_of
from .._faults.wide_casts import OUT_OF_RANGE
from .._formats.remedy import Remedy, Rewritten
from .._model.edit import editable
from .._util import InputError
from .draft import Draft, ModelToCure
from .proof import applying

_FOUND = "The kit found this by trial."


def replayed(to_cure: ModelToCure, remedy: Remedy) -> Draft:
    """Apply each change, and prove it on the CPU. A change only chooses among our own rewrites."""
    draft = to_cure.unchanged
    for change in remedy.rewrites:
        if change.fault == UNCATALOGUED:
            draft = replace(draft, model=editable(draft.model))
        tries = (applying(to_cure, draft, [rule], {}, 1) for rule in _rules(draft.model, change))
        if not (changed := next((each for each in tries if each is not draft), None)):
            raise InputError(
                f"The result's change {change.rewrite!r} does not fit this model.\n"
                "Use the release of dmlbisect that made the kit."
            )
        if difference := changed.equality.difference:
            raise InputError(
                f"The result's change {change.rewrite!r} is refused, since {difference}.\n"
                "Give the inputs that the kit was made with."
            )
        draft = changed
    return draft


def _rules(model: ModelProto, change: Rewritten) -> Iterator[Rule]:
    """Yield the rules that go by the change's words, each for the nodes that it names."""
    names, model = {*change.nodes}, editable(model)
    if not (place := next(((n, s) for n, s in nodes_of(model) if name_of(n) in names), None)):
        return
    node, scope = place
    about = [fault for fault in FAULTS if not fault.operators or fault.is_about(node)]
    own = [fault for fault in about if fault.id == change.fault]
    found = [(fault.rewrite, fault.sentence) for fault in own]
    if change.fault == UNCATALOGUED:
        general = [CUT, *(each.rewrite for _, each in general_rewrites_for(node, scope))]
        found = [(each, _FOUND) for each in (*general, *(fault.rewrite for fault in about))]
    if change.fault == OUT_OF_RANGE:
        found = [(IN_FP32, "The kit found values here that leave the range of fp16.")]
    is_for_any = change.rewrite == CUT.words or change.fault == OUT_OF_RANGE

    def matches(other: NodeProto, there: object) -> bool:
        # A rewrite may be given only nodes of its own operators.
        is_like = other.op_type == node.op_type or any(fault.is_about(other) for fault in own)
        return name_of(other) in names and (is_like or is_for_any)

    for rewrite, why in found:
        if rewrite and rewrite.words == change.rewrite:
            yield Rule(change.fault, why, matches, rewrite)
