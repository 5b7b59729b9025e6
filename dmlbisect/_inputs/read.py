"""From --inputs, --shape and --seed to what the model is fed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .._core import files
from .._core.errors import InputError
from .._model.model import Model
from .arrays import Arrays
from .bind import bind
from .gather import gather
from .generate import generate


@dataclass(frozen=True)
class Inputs:
    sets: list[Arrays]
    notes: list[str]
    generated: bool = False

    @cached_property
    def digest(self) -> str:
        return files.text_digest(
            *(
                (name, array.dtype, array.shape, files.bytes_digest(array.tobytes()))
                for each in self.sets
                for name, array in sorted(each.items())
            )
        )


def read_inputs(
    model: Model, specs: Sequence[str], shapes: Sequence[str] = (), seed: int | None = None
) -> Inputs:
    if specs and (shapes or seed is not None):
        raise InputError(
            "--shape and --seed are for generated inputs.\n"
            "Leave them out, or leave --inputs out. To vary a size, give --axis dim:NAME."
        )
    if seed is not None and seed < 0:
        raise InputError(f"--seed {seed} is out of range.\nGive a number from 0 up.")
    try:
        if specs:
            bound = [bind(model, *given) for given in gather(model, specs)]
            notes = dict.fromkeys(note for _, each in bound for note in each)
            return Inputs([arrays for arrays, _ in bound], list(notes))
        arrays, note = generate(model, shapes, seed or 0)
    except MemoryError:
        raise InputError("The inputs don't fit in memory.\nGive smaller or fewer.") from None
    return Inputs([arrays], [note], generated=True) if arrays else Inputs([{}], [])
