"""Goes from a model that shows the fault to the nodes that cause it there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from onnx import TensorProto

from .._formats.verdict import Verdict
from . import cuts, needs
from .case import Array, Case
from .fault import Fault
from .guilt import Occurrences, occurrences_of
from .predicate import FaultPredicate
from .shrinker import Shrinker
from .sites import Site
from .suspects import suspects_in

_MOST_PATTERNS = 6
_MOST_OUTPUTS = 3
_MOST_OTHERS = 2


@dataclass
class Cause:
    """What is known so far. It is filled in step by step, since the time may run out."""

    culprit: Site | None = None  # a place whose cure ends the fault in the user's model
    sites: list[Site] = field(default_factory=list)
    rest: Verdict | None = None  # the verdict on the whole model, with all the sites cured
    others: list[Site] = field(default_factory=list)  # the culprits of what is then still wrong
    needs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _AtNamedNode:
    """A predicate that holds to the node which onnxruntime names in the user's error."""

    predicate: FaultPredicate
    node: str

    def fails(self, case: Case) -> bool:
        found = self.predicate.examined(case)
        return not found.refusal and found.node == self.node

    def values(self, case: Case) -> dict[str, Array]:
        return self.predicate.values(case)

    def read(self, tensor: TensorProto) -> Array:
        return self.predicate.read(tensor)


@dataclass(frozen=True)
class Tracer:
    whole: Case
    wrong_outputs: Sequence[str]
    predicate: FaultPredicate
    fault: Fault

    def find(self, cause: Cause, improved: Callable[[Case], object]) -> None:
        """Fill `cause` in. `improved` is called with each smaller model that shows the fault."""
        small, places = self._trace(self.whole, cause, improved)
        cause.needs += needs.needs_of(small, self.predicate.read, self._is_good)
        rest = places.cured(self.whole)
        if rest and rest.nodes and (verdict := self.predicate.verdict_on(rest)):
            cause.rest = Verdict(verdict)
        while (
            len(cause.others) < _MOST_OTHERS and rest and rest.nodes and self.predicate.fails(rest)
        ):
            _, places = self._trace(rest, other := Cause(), lambda case: None)
            if not other.culprit:
                break
            cause.others.append(other.culprit)
            rest = places.cured(rest)

    def _trace(
        self, case: Case, cause: Cause, improved: Callable[[Case], object]
    ) -> tuple[Case, Occurrences]:
        """Shrink `case`, and go on past any wrong value that never reaches the output."""
        general, named = self.predicate, self.predicate.examined(case).node
        is_named = named and named in [node.proto.name for node in case.nodes]
        predicate = _AtNamedNode(general, named) if named and is_named else general
        wrong = [name for name in self.wrong_outputs if name in case.outputs][:_MOST_OUTPUTS]
        if len(case.outputs) > 1:
            case = next(filter(predicate.fails, (cuts.ending_at(case, [n]) for n in wrong)), case)
        for _ in range(_MOST_PATTERNS):
            improved(case)
            shrinker = Shrinker(case, predicate, improved, partial(suspects_in, general))
            shrinker.shrink()
            keep_upstream = self.fault.verdict is not Verdict.WRONG
            places = occurrences_of(
                self.whole, shrinker.best, general, self._shows, keep_upstream=keep_upstream
            )
            cause.sites = places.sites
            if is_named:
                cause.culprit = places.source
            elif (rest := places.cured(case)) and rest.nodes and general.fails(rest):
                case = rest
                continue
            elif rest:
                cause.culprit = places.culprit(case)
            break
        return shrinker.best, places

    def _is_good(self, case: Case) -> bool:
        return self.predicate.verdict_on(case) == Verdict.GOOD.value

    def _shows(self, place: Case) -> bool:
        """Tell whether a place fails alone. Any error counts, as its source line may move."""
        found = self.predicate.examined(place)
        raises = self.fault.verdict is Verdict.ERROR and found.verdict == Verdict.OTHER_ERROR.value
        return raises or not found.refusal
