"""Weighs values against their expectation, and spends CPU runs only on those that are still open.

A close match takes none, and a plain case takes one draw of the noise. Any other takes all the
draws. What is not good by then gets second opinions.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._formats.difference import Difference, Zone
from .._formats.tensor import Tensor, in_memory, is_comparable
from .._util import listed
from .bounds import OutputReference
from .caches import without_unused_rows
from .closeness import Closeness
from .compare import NEGLIGIBLE, compare
from .expectation import Expectation, Judged, SecondOpinions, ValueAt, Values
from .quick import described, is_close, is_gross
from .second_opinions import WIDER

Found = dict[ValueAt, Difference]

AGREES = Difference(Zone.WITHIN, "")

# An inner value gets more room than an output. Equal terms make an fp16 sum err to one side.
_INNER_ROOM = 4

_BY_WIDER_RUN = (
    "The CPU is the inexact side for {}: the provider agrees with a run that adds in fp64, and "
    "the CPU's own result does not."
)
_AS_INEXACT = 6  # The provider's RMS error from the wide run may be so many of the CPU's mean one.
_BOTH_INEXACT = (
    "Neither side is exact for {}: the provider is about as near to a run in fp64 as the CPU's own "
    "result is."
)
_DISPUTED = (
    "The CPU may be the wrong side for {}. To judge against it all the same, give --rtol and "
    "--atol."
)


@dataclass(frozen=True)
class Weighing:
    expectation: Expectation
    given: Judged
    closeness: Callable[[str], Closeness]  # by the value's name
    can_jump: Callable[[str], bool]  # whether one rounding step can change that value by any amount
    # Whether a value still matters, once these others are known to be wrong.
    matters: Callable[[ValueAt, Collection[ValueAt]], bool] = lambda value, wrong: True
    inner: Collection[str] = ()  # the names of the values that no user sees

    def differences(self) -> Found:
        """Return the difference of each value that matters. A close one is not put into words."""
        left = [value for value in self.given if not self._is_close(value)]
        found = dict.fromkeys(self.given.keys() - left, AGREES)
        if left:
            found |= self._by_one_draw(left)
        wrong = [value for value, each in found.items() if each.zone is Zone.BEYOND]
        if left := [v for v in left if v not in found and self.matters(v, wrong)]:
            found |= self._by_all_draws(left)
        return found

    def _is_close(self, value: ValueAt, draw: Tensor | None = None) -> bool:
        expected = self.expectation.values[value]
        return is_close(self._actual(value), expected, self.closeness(value.name), draw)

    def _actual(self, value: ValueAt) -> Tensor | None:
        return self._comparable(value, self.given[value])

    def _comparable(self, value: ValueAt, tensor: Tensor | None) -> Tensor | None:
        if tensor is None or value.name not in self.expectation.caches:
            return tensor
        return without_unused_rows(tensor, self.expectation.values[value])

    def _by_one_draw(self, values: Sequence[ValueAt]) -> Found:
        part = self.expectation.only(values)
        found, gross = Found(), Found()
        for value in (value for value in values if value in part.draw):
            actual, expected, draw = self._actual(value), part.values[value], part.draw[value]
            closeness = self.closeness(value.name)
            if self._is_close(value, draw):
                found[value] = AGREES
            elif not self.can_jump(value.name) and is_gross(actual, expected, closeness, draw):
                gross[value] = described(actual, expected, Zone.BEYOND)
        return found | self._with_opinions(part, gross, part.draw)

    def _by_all_draws(self, values: Sequence[ValueAt]) -> Found:
        part = self.expectation.only(values)
        found = {value: self._beside_noise(value, part) for value in values}
        if problem := part.noises.problem:
            note = (
                "The model's noise could not be measured, so the limits for {} come from its "
                f"precision: with rounding errors added, onnxruntime {problem}"
            )
            found = {value: each.noting(note) for value, each in found.items()}
        off = {value: each for value, each in found.items() if each.zone is not Zone.WITHIN}
        return found | self._with_opinions(part, off, {}, has_noises=True)

    def _beside_noise(self, value: ValueAt, noisy: Expectation) -> Difference:
        found = compare(self._actual(value), self._reference(value, noisy))
        is_negligible = found.is_numeric and (found.max_abs_error or 0) <= NEGLIGIBLE
        return AGREES if value.name in self.inner and is_negligible else found

    def _reference(self, value: ValueAt, noisy: Expectation) -> OutputReference:
        room = _INNER_ROOM if value.name in self.inner else 1
        return replace(noisy.noises.references[value], room=room)

    def _with_opinions(
        self, part: Expectation, off: Found, draw: Values, *, has_noises: bool = False
    ) -> Found:
        """Ask whether the CPU is the wrong side for values that are off."""
        if not off or part.cpu.is_stand_in:
            return off
        asked = part.only(off)
        noisy = part if has_noises else asked
        return {
            value: self._seconded(value, found, asked.opinions, noisy, draw.get(value))
            for value, found in off.items()
        }

    def _seconded(
        self,
        value: ValueAt,
        found: Difference,
        opinions: SecondOpinions,
        noisy: Expectation,
        draw: Tensor | None,
    ) -> Difference:
        """Keep a value wrong only if it is wrong in elements on which all references agree."""
        if fault := opinions.cpu_faults.get(value.name):
            return _disputed(found, fault)
        expected, closeness = noisy.values[value], self.closeness(value.name)
        others = {
            way: _typed_like(values[value], expected)
            for way, values in opinions.ways.items()
            if value in values
        }
        dissent = {
            way: tensor
            for way, tensor in others.items()
            if not is_close(tensor, expected, closeness, draw)
            if compare(tensor, self._reference(value, noisy)).zone is not Zone.WITHIN
        }
        if not dissent:
            return _backed(found, others)
        actual, reference = self._actual(value), self._reference(value, noisy)
        backers = [way for way, tensor in dissent.items() if _agree(actual, tensor, reference)]
        if WIDER in backers:
            return replace(found, zone=Zone.WITHIN, doubt="").noting(_BY_WIDER_RUN)
        if found.zone is Zone.UNJUDGED:
            return found
        if WIDER in dissent and is_close(actual, dissent[WIDER], closeness, expected, _AS_INEXACT):
            return replace(found, zone=Zone.WITHIN, doubt="").noting(_BOTH_INEXACT)
        are_alike = all(is_comparable(tensor, expected) for tensor in dissent.values())
        if are_alike and compare(actual, reference, [*dissent.values()]).zone is Zone.BEYOND:
            return found
        if backers:
            return _disputed(found, f"a second opinion sides with the provider ({listed(backers)})")
        return _disputed(found, f"a second opinion agrees with neither side ({listed(dissent)})")


def _backed(found: Difference, ways: Collection[str]) -> Difference:
    if found.zone is not Zone.BEYOND:
        return found
    if not ways:
        return found.noting("No second opinion on the CPU's outputs could be computed.")
    return found.noting(f"A second opinion sides with the CPU: {listed(ways)}.")


def _disputed(found: Difference, why: str) -> Difference:
    doubted = replace(found, zone=Zone.UNJUDGED, doubt=f", but {why}", is_disputed=True)
    return doubted.noting(_DISPUTED)


def _typed_like(opinion: Tensor, expected: Tensor) -> Tensor:
    """Cast back an item of a sequence, which a wider run leaves wide."""
    if opinion.dtype == expected.dtype or not opinion.dtype.kind == expected.dtype.kind == "f":
        return opinion
    with np.errstate(over="ignore"):
        return in_memory(opinion).astype(expected.dtype)


def _agree(actual: Tensor | None, opinion: Tensor, reference: OutputReference) -> bool:
    if opinion.shape != reference.reference.shape:
        return actual is not None and actual.shape == opinion.shape
    return compare(actual, replace(reference, reference=opinion)).zone is Zone.WITHIN
