"""Turns --inputs, --shape and --seed into the sets of arrays that the model is fed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..._util import InputError, files
from ..model import Model
from .arrays import Arrays
from .bind import bind
from .gather import Gathering
from .generate import generate


@dataclass(frozen=True)
class Inputs:
    sets: list[Arrays]
    notes: list[str]
    generated: bool = False
    given: frozenset[str] = frozenset()  # the names that --inputs has in the first set
    carry: tuple[tuple[str, str], ...] = ()  # If outputs are fed back, the sets are steps.

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.sets[0].items()}

    @cached_property
    def digest(self) -> str:
        return digest_of(*self.sets)


def digest_of(*sets: Arrays) -> str:
    arrays = (pair for each in sets for pair in sorted(each.items()))
    facts = ((name, a.dtype, a.shape, files.bytes_digest(a.tobytes())) for name, a in arrays)
    return files.text_digest(*facts)


def read_inputs(
    model: Model,
    specs: Sequence[str],
    shapes: Sequence[str] = (),
    seed: int | None = None,
    fixed: Mapping[str, int] | None = None,
    rung: int = 0,
) -> Inputs:
    """Read the given inputs, and generate the rest. `fixed` has the session's fixed sizes."""
    if seed is not None and seed < 0:
        raise InputError(f"--seed {seed} is out of range.\nGive a number from 0 up.")
    sets, notes, generated, names = [], [], False, []
    gathering = Gathering(model, shapes, fixed or {})
    try:
        for given, said in [bind(model, *each) for each in gathering.read(specs)] or [({}, [])]:
            made, note = generate(model, shapes, seed or 0, given, fixed, rung)
            names.append(frozenset(given))
            sets.append({**given, **made})
            notes += [*said, note] if made else said
            generated |= bool(made)
    except MemoryError:
        raise InputError("The inputs don't fit in memory.\nGive smaller or fewer ones.") from None
    if specs and ((shapes and not gathering.raw_notes) or seed is not None) and not generated:
        raise InputError(
            "--shape and --seed are for generated inputs, but --inputs gives every input.\n"
            "Leave them out. To vary a size, give --axis dim:NAME."
        )
    return Inputs(sets, list(dict.fromkeys([*gathering.raw_notes, *notes])), generated, names[0])
