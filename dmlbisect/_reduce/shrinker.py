"""Runs the passes that shrink a case, in order. This module does no I/O."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol, TypeVar

from onnx import TensorProto

from . import anonymise, cuts, sizes
from .case import Array, Case, Node

T = TypeVar("T")
_PREFETCHED = 16  # the values of so many nodes around a cut are computed along with it
_FEW = 8  # stand-ins are tried only in a case with at most this many nodes
_REACH = 3  # a suspect is tried with the nodes that are fewer than this many steps from it
_LARGE = 16  # for a dimension above this size, several smaller sizes are tried


class Predicate(Protocol):
    def fails(self, case: Case) -> bool:
        """Tell whether `case` shows the same fault. This alone decides if a candidate is kept."""

    def values(self, case: Case) -> dict[str, Array]:
        """Return those outputs of `case` that the CPU can compute."""

    def read(self, tensor: TensorProto) -> Array: ...


class Shrinker:
    """Shrinks a case. `best` always shows the fault, so it is usable if the predicate raises."""

    def __init__(
        self,
        case: Case,
        predicate: Predicate,
        improved: Callable[[Case], object],
        suspects: Callable[[Case], Iterable[Node]] = lambda case: (),
    ) -> None:
        self.best = case
        self._suspects = suspects
        self._predicate = predicate
        self._improved = improved
        self._values: dict[str, Array | None] = {}  # the CPU's values in `best`; cuts keep them

    def shrink(self) -> None:
        self.remove_nodes()
        while True:
            self._resize()
            self._generate()
            count = len(self.best.nodes)
            self.remove_nodes()  # other sizes and values may have made a node unnecessary
            if len(self.best.nodes) == count and not self._replace_bystander():
                return

    def _try(self, candidate: Case | None, *, same_values: bool = False) -> bool:
        if not (candidate and candidate.own_nodes and self._predicate.fails(candidate)):
            return False
        self.best = candidate
        if not same_values:
            self._values.clear()
        self._improved(candidate)
        return True

    def remove_nodes(self) -> None:
        self._try_suspects()
        size = None
        while size != (size := (len(self.best.nodes), len(self.best.outputs))):
            self._cut_outputs()
            self._cut_inputs()
            self._by_halves(lambda: self.best.outputs, self._try_without_outputs)
            self._by_halves(lambda: self.best.nearest(self.best.outputs)[::-1], self._try_without)
            self._bypass()

    def _try_suspects(self) -> None:
        """Try each suspect alone, and then with the neighbours that it may be fused with."""
        case = self.best
        suspects = [*self._suspects(case)] if len(case.nodes) > _FEW else []
        for reach in range(_REACH):
            for node in suspects:
                kept = cuts.around(case, node, reach)
                ends = [name for each in kept for name in case.results(each)]
                read = {name for each in kept for name in each.reads} - {*case.outputs}
                part = cuts.ending_at(case, [name for name in ends if name not in read])
                gone = [each for each in part.nodes if each not in kept]
                if self._try(self._without(gone, part), same_values=True):
                    return

    def _cut_outputs(self) -> None:
        """Find the earliest value that is wrong, as git bisect finds a commit among merges."""
        case = self.best
        nodes = [node for node in case.nodes if case.flowing.intersection(node.proto.output)]
        behind: dict[Node, int] = {}  # each node and all that it depends on, as bits
        for position, node in enumerate(nodes):
            behind[node] = 1 << position
            for maker in filter(None, map(case.makers.get, node.reads)):
                behind[node] |= behind.get(maker, 0)
        suspects = (1 << len(nodes)) - 1
        while True:
            count = suspects.bit_count()
            shares = {node: (bits & suspects).bit_count() for node, bits in behind.items()}
            splits = [n for i, n in enumerate(nodes) if suspects >> i & 1 and shares[n] < count]
            if not splits:
                return
            node = min(splits, key=lambda node: abs(2 * shares[node] - count))
            if self._try(cuts.ending_at(case, case.results(node)), same_values=True):
                suspects &= behind[node]
            else:
                suspects &= ~behind[node]

    def _cut_inputs(self) -> None:
        """Keep ever more nodes before the output, since faults are local and small models fast."""
        order, keep = self.best.nearest(self.best.outputs), 1
        while keep < len(order) and not self._try_without(order[keep:]):
            keep *= 2

    def _try_without_outputs(self, gone: Sequence[str]) -> bool:
        kept = [name for name in self.best.outputs if name not in gone]
        return self._try(cuts.ending_at(self.best, kept), same_values=True)

    def _try_without(self, gone: Sequence[Node]) -> bool:
        return self._try(self._without(gone), same_values=True)

    def _without(self, gone: Sequence[Node], whole: Case | None = None) -> Case | None:
        whole = whole or self.best
        part = cuts.without(whole, set(gone))
        if missing := [name for name in cuts.loose_ends(whole, part) if name not in self._values]:
            near = whole.nearest(whole.outputs)[:_PREFETCHED]
            more = [name for node in near for name in node.reads if name in whole.makers]
            found = self._predicate.values(cuts.ending_at(whole, missing + more))
            self._values |= {name: found.get(name) for name in missing + more}
        return cuts.fed(whole, part, self._values)

    def _replace_bystander(self) -> bool:
        """Replace a node with a stand-in, if the fault needs just any neighbour in its place."""
        case = self.best
        for node in case.own_nodes if 1 < len(case.own_nodes) <= _FEW else ():
            after = any(name in case.makers for name in node.reads)
            before = not set(case.results(node)) <= set(case.outputs)
            part = self._without([node]) if before != after else None
            if part and self._try(cuts.with_stand_ins(part, before=before, after=after)):
                return True
        return False

    def _bypass(self) -> None:
        for origin in [node.origin for node in self.best.nodes]:
            case = self.best
            for node in (node for node in case.nodes if node.origin == origin):
                # Bypassing a first or last node is much the same as cutting it off.
                if not set(case.results(node)) <= set(case.outputs):
                    sources = [name for name in node.reads if name in case.flowing][:2]
                    if any(name in case.makers for name in sources) or len(case.results(node)) == 1:
                        any(self._try(cuts.bypassing(case, node, name)) for name in sources)

    def _resize(self) -> None:
        read, tried = self._predicate.read, set[int]()
        while left := [size for size in sizes.sizes_in(self.best, read) if size not in tried]:
            tried.add(old := left[0])
            smaller = [2] + ([n for n in (8, old // 2) if old % n == 0] if old > _LARGE else [])
            any(self._try(sizes.resized(self.best, old, new, read)) for new in smaller)

    def _generate(self) -> None:
        def attempt(styles: Sequence[int], keys: Sequence[anonymise.Key]) -> bool:
            return any(self._try(anonymise.with_generated(self.best, keys, s)) for s in styles)

        def left() -> list[anonymise.Key]:
            return anonymise.replaceable(self.best)

        if left() and not attempt(range(2), left()):
            self._by_halves(left, partial(attempt, [0]))
            for key in left():
                attempt(range(1, anonymise.STYLES), [key])

    def _by_halves(
        self, items: Callable[[], Sequence[T]], take: Callable[[Sequence[T]], bool]
    ) -> None:
        """Try to remove ever smaller chunks of `items()`, which is called again after each try."""
        size = max(1, len(items()) // 2)
        while size:
            start = 0
            while chunk := items()[start : start + size]:
                start += 0 if take(chunk) else size
            size //= 2
