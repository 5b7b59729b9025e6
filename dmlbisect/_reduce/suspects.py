"""Guesses the guilty nodes from a few runs. The shrinker tries them first, and proves them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._formats.verdict import Verdict
from .._judge.noise import distance, length, sizes_of
from .._model.edit import reading
from .._model.inputs.arrays import Array, Arrays
from .._trial.stages.cuts import given_name
from . import cuts
from .case import Case, Node
from .predicate import FaultPredicate

_MOST_SUSPECTS = 4
_MOST_BYTES = 1 << 29  # of the values that are compared
_FAR = {2: 2.0**-6}  # By the bytes of a number: the relative error that is no rounding.
_FAR_OTHERWISE = 2.0**-10


def suspects_in(predicate: FaultPredicate, case: Case) -> Iterator[Node]:
    """Yield the node that an error names, or else those that are wrong on their own inputs."""
    if named := predicate.examined(case).node:
        # onnxruntime names a fused node after one of its parts.
        fitting = [node for node in case.nodes if node.proto.name and node.proto.name in named]
        yield from sorted(fitting, key=lambda node: -len(node.proto.name))[:1]
    elif predicate.fault.verdict is Verdict.WRONG:
        errors, firsts = _errors(predicate, case), dict[str, Node]()
        for node in sorted(errors, key=lambda node: -errors[node]):
            firsts.setdefault(node.proto.op_type, node)
        yield from [*firsts.values()][:_MOST_SUSPECTS]


def _errors(predicate: FaultPredicate, case: Case) -> dict[Node, float]:
    """Have the provider give every value, and the CPU compute each from the provider's others."""
    names = [name for name in case.makers if name in case.flowing and name in case.used]
    expected, room, kept = predicate.values(cuts.ending_at(case, names)), _MOST_BYTES, []
    for name in names:  # DirectML leaves all outputs unwritten if one is empty.
        if name in expected and 0 < expected[name].nbytes <= room:
            room -= expected[name].nbytes
            kept.append(name)
    given = predicate.values_on_provider(cuts.ending_at(case, kept)) if kept else {}
    given = {name: given[name] for name in kept if name in given}
    # A wrong index would stop the CPU, so integers stay its own.
    fed = {name: given_name(name) for name, array in given.items() if array.dtype.kind == "f"}
    apart = replace(
        case,
        nodes=tuple(Node(node.origin, reading(node.proto, fed)) for node in case.nodes),
        feed={**case.feed, **{fed[name]: given[name] for name in fed}},
        outputs=(*given,),
    )
    own: Arrays = predicate.values(apart.pruned()) if given else {}
    errors = ((case.makers[name], _error(given[name], own[name])) for name in given if name in own)
    return {node: error for node, error in errors if error}


def _error(given: Array, expected: Array) -> float:
    """Return the relative error up to 1, or 0 if it may be rounding."""
    if given.shape != expected.shape:
        return 1
    gaps = distance(given.ravel(), expected.ravel())
    size = length(sizes_of(expected.ravel()))
    error = length(gaps) / (size or 1) if np.isfinite(gaps).all() else math.inf
    return min(error, 1) if error > _FAR.get(given.dtype.itemsize, _FAR_OTHERWISE) else 0
