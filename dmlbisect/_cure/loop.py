"""Finds rewrites for the faults that are left in a model, one fault after another."""

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
from onnx import ModelProto, NodeProto

from .._env.runtime import limits_of
from .._faults.fault import KnownFault
from .._faults.general import GeneralRewrite, general_rewrites_for, traits_of, types_of
from .._faults.observed import Observation, Observations, ObservedScope
from .._faults.rewrites.placement import ON_THE_CPU, SESSION_ENTRY
from .._faults.rule import name_of, nodes_of, rewritten
from .._formats.verdict import Verdict
from .._model.edit import editable
from .._model.inputs.arrays import Arrays
from .._reduce import cuts
from .._reduce.case import Case, case_of
from .._reduce.fault import Fault
from .._reduce.predicate import FaultPredicate, Problem
from .._reduce.shrinker import Shrinker
from .._reduce.suspects import suspects_in
from .._search.answer import DOES
from .._trial.setup import Setup
from .._util import OutOfTime, counted, listed_briefly
from .draft import Attempt, Draft, ModelToCure
from .proof import applying

_MOST_ROUNDS = 12
_MOST_CANDIDATES = 60  # for one small model, which may hold a whole subgraph
_ROUGHLY = 0.02  # A candidate has to be this near on the CPU. The whole model is then proved.
ScopedNode = tuple[NodeProto, ObservedScope]


@dataclass
class RewriteLoop:
    to_cure: ModelToCure
    faults: Sequence[KnownFault]  # whose rewrites are tried too, whatever their matchers say
    deadline: float = math.inf
    timed: bool = False
    ran_out_of_time: bool = False
    has_tried_dlls: bool = False  # whether every other DLL has been tried, and none is good
    met_difference: bool = False  # whether a rewrite that helped was not equal on the CPU
    guilty: dict[str, str] = field(
        default_factory=dict
    )  # each node that was found, and its operator
    _used: set[Hashable] = field(default_factory=set)

    def cure(self, attempt: Attempt) -> Attempt:
        """Shrink, rewrite and try again, until the model is good or no rewrite helps."""
        try:
            for _ in range(_MOST_ROUNDS):
                if not attempt.judgement.verdict.is_failure or attempt.outcome.failed_in_repeats:
                    break
                if time.monotonic() > self.deadline:
                    raise OutOfTime
                predicate = self._predicate(attempt)
                model = editable(attempt.draft.model)
                if not (small := self._shrunk(model, predicate, attempt)):
                    break
                culprits = (*(name_of(node.proto) for node in small.own_nodes),)
                self.guilty |= {name_of(node.proto): node.proto.op_type for node in small.own_nodes}
                attempt = replace(attempt, culprits=culprits, needs=_needs(small))
                if not (draft := self._rewritten(attempt, model, small, predicate)):
                    break
                self.to_cure.runner.warm_up(attempt.setup, spare=True)
                attempt = self.to_cure.attempt(draft, attempt.setup, timed=self.timed)
        except OutOfTime:
            self.ran_out_of_time = True
        return attempt

    def forget(self) -> None:
        """Let the rewrites that were used be tried again, on another draft."""
        self._used.clear()
        self.met_difference = False

    def _predicate(self, attempt: Attempt) -> FaultPredicate:
        to_cure, setup = self.to_cure, attempt.setup
        limits = limits_of(to_cure.case.model, setup.runtime)
        fault = Fault(attempt.judgement.verdict, attempt.outcome.error, setup, None, None, limits)
        problem = Problem(to_cure.space, to_cure.runner, to_cure.case, fault, self.deadline)
        return FaultPredicate(problem, to_cure.variants.folder)

    def _shrunk(
        self, model: ModelProto, predicate: FaultPredicate, attempt: Attempt
    ) -> Case | None:
        folder = self.to_cure.case.folder
        self._say(f"Looking for the nodes that go wrong with {attempt.setup}.")
        for again in (False, True):
            for tensors in self.to_cure.case.reference.record.inputs:
                feed = {name: folder.array(tensor) for name, tensor in tensors.items()}
                whole = predicate.fault.case_of(model, feed)
                cases = [whole]
                if (flat := cuts.with_branches_taken(model, whole, predicate.values)) is not model:
                    cases.insert(0, predicate.fault.case_of(flat, feed))
                for case in cases:
                    if not predicate.examined(case, again=again).refusal:
                        shrinker = Shrinker(
                            case, predicate, lambda case: None, partial(suspects_in, predicate)
                        )
                        shrinker.remove_nodes()
                        return shrinker.best
        return None

    def _rewritten(
        self, attempt: Attempt, model: ModelProto, small: Case, predicate: FaultPredicate
    ) -> Draft | None:
        """Return the draft with the first rewrite that cures `small`, at every like place."""
        operators = listed_briefly([node.proto.op_type for node in small.own_nodes])
        does = DOES[attempt.judgement.verdict]
        why = f"{attempt.setup.provider_name} {does} with {operators} here."
        values = {**small.feed, **predicate.values(cuts.ending_at(small, list(small.makers)))}
        seen = {name: [Observation.of(array)] for name, array in values.items()}
        expected, proto = predicate.values(small), small.model()
        places, observed = self._places(model, small)
        for general, (node, scope) in self._candidates(proto, seen, attempt.setup):
            changed, done = rewritten(proto, [general.rule(node, scope, why)], seen, passes=1)
            if not done or not (example := places.get(tuple(node.output))):
                continue
            if (key := (general.kind_of(*example), *node.output)) in self._used:
                continue
            if not _cures(case_of(changed, small.feed), expected, predicate, general):
                continue
            self._used.add(key)
            for alone in (False, True):
                rule = general.rule(*example, why, alone=alone)
                before = replace(attempt.draft, model=model)
                draft = applying(self.to_cure, before, [rule], observed, passes=1)
                self.met_difference |= bool(draft.equality.difference)
                if draft is not before and not draft.equality.difference:
                    count = counted(len(draft.changes[-1].nodes), f"{node.op_type} node")
                    self._say(f"{why[0].upper()}{why[1:]} At {count}: {general.rewrite.words}.")
                    return draft
        return None

    def _places(
        self, model: ModelProto, small: Case
    ) -> tuple[dict[tuple[str, ...], ScopedNode], Observations]:
        """Return the nodes of `model` by their results, and what the CPU shows of the like ones."""
        operators = {node.proto.op_type for node in small.nodes}
        names = {name for node in small.nodes for name in node.proto.output}
        for node, scope in nodes_of(model):
            if scope.is_main and node.op_type in operators:
                names.update(name for name in node.input if name and not scope.is_typed(name))
        observed = self.to_cure.observe(model, names)
        return {tuple(n.output): (n, scope) for n, scope in nodes_of(model, observed)}, observed

    def _candidates(
        self, small: ModelProto, seen: Observations, setup: Setup
    ) -> list[tuple[GeneralRewrite, ScopedNode]]:
        """List each distinct rewrite with a node that it may fit, the least invasive first."""
        ranked: dict[Hashable, tuple[int, GeneralRewrite, ScopedNode]] = {}
        for node, scope in nodes_of(small, seen):
            for order, general in chain(general_rewrites_for(node, scope), self._known(node)):
                ranked.setdefault(general.kind_of(node, scope), (order, general, (node, scope)))
        found = [(general, at) for _, general, at in sorted(ranked.values(), key=lambda r: r[0])]
        found = found[:_MOST_CANDIDATES]
        if SESSION_ENTRY in setup.config:
            found += [
                (GeneralRewrite(ON_THE_CPU, traits_of), place) for place in nodes_of(small, seen)
            ]
        return found

    def _known(self, node: NodeProto) -> Iterator[tuple[int, GeneralRewrite]]:
        """Yield the catalogue's rewrites for the operator, since a matcher may have missed it."""
        about = (fault for fault in self.faults if fault.operators and fault.is_about(node))
        return ((5, GeneralRewrite(fault.rewrite, types_of)) for fault in about if fault.rewrite)

    def _say(self, text: str) -> None:
        self.to_cure.space.progress.say(text)


def _needs(small: Case) -> str:
    """Say which operators show the fault, and on what."""
    operators = listed_briefly([*dict.fromkeys(node.proto.op_type for node in small.own_nodes)])
    inputs = listed_briefly([f"{a.dtype}{[*a.shape]}" for a in small.feed.values()])
    return f"That takes only {operators}, on {inputs}, and no rewrite that was tried cures it."


def _cures(
    changed: Case, expected: Arrays, predicate: FaultPredicate, general: GeneralRewrite
) -> bool:
    """Tell whether a changed small model is near on the CPU, and then good on the provider."""
    values = predicate.values(changed)
    if not all(_is_near(array, values.get(name)) for name, array in expected.items()):
        return False
    verdict = predicate.verdict_on(changed)
    # With its one node on the CPU, a small model has none left on the provider.
    on_cpu = general.rewrite is ON_THE_CPU and verdict == Verdict.UNTESTABLE.value
    return on_cpu or verdict == Verdict.GOOD.value


def _is_near(old: np.ndarray, new: np.ndarray | None) -> bool:
    if new is None or old.shape != new.shape:
        return False
    with suppress(TypeError), np.errstate(all="ignore"):  # Strings have no distance.
        size = np.abs(old[np.isfinite(old)].astype(float)).max(initial=0)
        return np.allclose(old.astype(float), new.astype(float), 0, _ROUGHLY * size, equal_nan=True)
    return np.array_equal(old, new)
