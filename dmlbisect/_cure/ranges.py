"""Keeps in fp32 the parts of an fp16 model whose values leave the range of fp16."""

from dataclasses import dataclass, field, replace

from .._faults.half_forms import results_of, scores_in, squares_in
from .._faults.nodes import NodeProto, ObservedScope
from .._faults.rewrites.widening import IN_FP32
from .._faults.rule import Rule
from .._faults.wide_casts import OUT_OF_RANGE
from .._judge.overflow import ends_of, may_be_out_of_range
from .._model.ranges import ROOM, Regions
from .._model.suspects import LARGEST_HALF
from .draft import Attempt, Draft, ModelToCure
from .proof import proved, rewriting


@dataclass
class Ranges:
    """Measures the values of a model that is wrong, in one run of the CPU in fp32."""

    _regions: dict[str, Regions] = field(default_factory=dict)  # by the key of the reference

    def widened(self, to_cure: ModelToCure, bad: Attempt) -> Draft:
        """Return the draft with what overflows in fp32, which is not yet proved."""
        regions = self._measured(to_cure, bad)
        if not (regions and regions.first_overflow):
            return bad.draft
        why = f"Values here overflow fp16, or would if they were {ROOM} times as large."
        region = regions.too_large()
        rule = Rule(OUT_OF_RANGE, why, lambda node, scope: _is_in(region, node, scope), IN_FP32)
        return rewriting(bad.draft, [rule], {}, passes=1)

    def cured(self, to_cure: ModelToCure, bad: Attempt) -> Attempt:
        """Try what overflows in fp32, and then also what may underflow or can't be measured."""
        if not self._measured(to_cure, bad):
            return bad
        if (tried := _tried(to_cure, bad, self.widened(to_cure, bad))).is_better_than(bad):
            bad = _if_equal(to_cure, tried) or bad
        if not (regions := self._measured(to_cure, bad)):
            return bad
        why = (
            "The model is wrong with these nodes in fp16, and good with them in fp32. They hold "
            "squares, scores, or values near an end of the range of fp16."
        )
        region = regions.at_either_end()

        def matches(node: NodeProto, scope: ObservedScope) -> bool:
            return _is_in(region, node, scope) or _is_in(scope.remembered(_unseen), node)

        draft = rewriting(bad.draft, [Rule(OUT_OF_RANGE, why, matches, IN_FP32)], {}, passes=1)
        tried = _tried(to_cure, bad, draft)
        return (tried.is_good and _if_equal(to_cure, tried)) or bad

    def cause_of(self, cure: Draft) -> str:
        """Name the value that overflows, if there is one and the cure computes more in fp32."""
        overflow = next((r.first_overflow for r in self._regions.values() if r.first_overflow), "")
        if not (overflow and any(change.rule.rewrite is IN_FP32 for change in cure.changes)):
            return ""
        return (
            f"It is the model's precision: {overflow}, while fp16 ends at {LARGEST_HALF}. The CPU "
            "is right only since it computes that in fp32."
        )

    def _measured(self, to_cure: ModelToCure, bad: Attempt) -> Regions | None:
        case = to_cure.case
        if bad.outcome.failed_in_repeats or not may_be_out_of_range(case, bad.judgement):
            return None
        if (key := case.reference.record.key) not in self._regions:
            with to_cure.space.progress.working("Measuring the model's values in fp32"):
                ends = ends_of(to_cure.runner, case)
            self._regions[key] = Regions(to_cure.variants.original, ends)
        return self._regions[key]


def _is_in(region: set[str], node: NodeProto, scope: ObservedScope | None = None) -> bool:
    return (not scope or scope.is_main) and not region.isdisjoint(node.output[:1])


def _unseen(scope: ObservedScope) -> set[str]:
    """One quiet row can underflow unseen in its square, and no value of a subgraph is seen."""
    return results_of(squares_in(scope) + ([] if scope.is_main else scores_in(scope)))


def _tried(to_cure: ModelToCure, bad: Attempt, draft: Draft) -> Attempt:
    if draft is bad.draft:
        return bad
    tried = to_cure.attempt(draft, bad.setup, timed=True)
    to_cure.space.progress.say(f"With more of it in fp32: {tried.verdict_words}")
    return tried


def _if_equal(to_cure: ModelToCure, tried: Attempt) -> Attempt | None:
    draft = proved(to_cure, tried.draft)
    return None if draft.equality.difference else replace(tried, draft=draft)
