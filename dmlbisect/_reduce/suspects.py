"""Takes the suspects from the judge's stages. The shrinker tries them first, and proves them."""

from collections.abc import Iterator

from .._formats.verdict import Verdict
from .._trial.log.explanation import CandidateRecord
from . import cuts
from .case import Case, Node
from .predicate import FaultPredicate

_MOST_SUSPECTS = 4


def suspects_in(predicate: FaultPredicate, case: Case) -> Iterator[Node]:
    """Yield the node that an error names, or else those that are wrong on their own inputs."""
    found = predicate.examined(case)
    if found.node:
        # onnxruntime names a fused node after one of its parts.
        fitting = [node for node in case.nodes if node.proto.name and node.proto.name in found.node]
        yield from sorted(fitting, key=lambda node: -len(node.proto.name))[:1]
    elif predicate.fault.verdict is Verdict.WRONG:
        firsts: dict[str, Node] = {}
        for node in _wrong_nodes(predicate, case, found):
            firsts.setdefault(node.proto.op_type, node)
        yield from [*firsts.values()][:_MOST_SUSPECTS]


def _wrong_nodes(predicate: FaultPredicate, case: Case, found: CandidateRecord) -> list[Node]:
    """Return the nodes of the first wrong stage, which is cut further if it is long."""
    origins = [name for name in found.origins if name in case.makers][:1]
    part = cuts.ending_at(case, origins) if origins else case
    before = {case.makers[name] for name in found.cuts if name in part.makers}
    stage = cuts.without(part, before - {case.makers[name] for name in origins})
    nearest = stage.nearest(origins)
    if origins and len(nearest) <= _MOST_SUSPECTS:
        return nearest
    return [case.makers[name] for name in predicate.wrong_values(part)] or nearest
