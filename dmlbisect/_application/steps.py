"""Finds a model's state, and makes the inputs of a prompt and of the steps after it."""

import re
from dataclasses import dataclass, replace

import numpy as np

from .._model.inputs.arrays import Array, Arrays
from .._model.inputs.generate import generate
from .._model.inputs.read import Inputs
from .._model.model import Input, Model
from .._util import counted, listed_briefly
from .._worker.state import is_cache, state_pairs
from .session_options import Pairs, SessionOptions

_STEPS, _PROMPT, _LONGEST_PROMPT = 4, 8, 256
_CONTEXT = re.compile("encoder|cross|audio|image|pixel")  # Such an input is the same in each step.


@dataclass(frozen=True)
class ModelState:
    model: Model
    pairs: Pairs
    axes: dict[str, int]  # for each input that is a cache: the axis along which it grows

    @classmethod
    def of(cls, model: Model, session: SessionOptions) -> "ModelState":
        inputs, outputs = (
            {each.name: each for each in side} for side in (model.inputs, model.outputs)
        )
        named = dict(session.carry)
        needed = [name for name, each in inputs.items() if not (each.optional or each.sequence)]
        found = state_pairs(needed, [*outputs], named).items()
        pairs = [(o, i) for o, i in found if o in named or _are_alike(outputs[o], inputs[i])]
        if len(pairs) == len(needed) and not named:  # A model whose every input is state has none.
            pairs = []
        axes = {i: _growing_axis(inputs[i], o in model.caches) for o, i in pairs}
        return cls(model, (*pairs,), {name: axis for name, axis in axes.items() if axis})

    def keys_in(self, arrays: Arrays) -> int:
        """Count the positions that the model has seen once it has run on `arrays`."""
        for name, array in arrays.items():
            if self._role(name) == "total" and array.size:
                return int(array.max())
            if self._role(name) == "mask" and array.ndim:
                return int(array.shape[-1])
        return self.room_in(arrays) + self.tokens_in(arrays)

    def room_in(self, arrays: Arrays) -> int:
        own = (name for name in self.axes if not _CONTEXT.search(name))
        return next((arrays[name].shape[self.axes[name]] for name in own), 0)

    def tokens_in(self, arrays: Arrays) -> int:
        each = (a for name, a in arrays.items() if self._role(name) == "tokens" and a.ndim > 1)
        return next((array.shape[1] for array in each), 1)

    def step(self, like: Arrays, earlier: int, new: int, room: int, seed: int) -> Arrays:
        """Return inputs of `new` tokens after `earlier` ones, with caches of `room` random rows."""
        wanted = {w.name: w for w in self.model.inputs if w.name in like}
        tokens = [w for n, w in wanted.items() if self._role(n) == "tokens" and like[n].ndim > 1]
        if not (self.axes and tokens and _is_free(tokens[0], 1)):
            new = self.tokens_in(like)
        shapes = {
            name: self._shape(w, like[name], earlier, new, room) for name, w in wanted.items()
        }
        drawn = {n: s for n, s in shapes.items() if s and self._is_drawn(n, like[n])}
        specs = [f"{name}={'x'.join(map(str, shape))}" for name, shape in drawn.items()]
        kept = {name: array for name, array in like.items() if name not in drawn}
        arrays = {**like, **generate(_with_only(self.model, drawn), specs, seed, {})[0], **kept}
        counts = {"each": earlier + new - 1, "total": earlier + new, "earlier": earlier}
        counts["has past"] = earlier > 0
        for name, shape in shapes.items():
            if (role := self._role(name)) in counts:
                arrays[name] = np.full(shape, counts[role], like[name].dtype)
            elif role == "positions" and shape:
                at = np.arange(earlier, earlier + shape[-1], dtype=like[name].dtype)
                arrays[name] = np.broadcast_to(at, shape).copy()
            elif role == "cache" and not _CONTEXT.search(name):
                np.moveaxis(arrays[name], self.axes[name], 0)[earlier:] = 0
        return arrays

    def _role(self, name: str) -> str:
        lower, needs = name.lower(), self.model.needs.get(name)
        if name in self.axes:
            return "cache"
        if name in dict(self.pairs).values():
            return "recurrent"
        if needs and needs.count:
            return needs.count
        signs = {
            "context": _CONTEXT.pattern,
            "has past": "use_(cache|past)",
            "earlier": "past_seq.*len",
            "each": "seqlens_k",
            "total": "total_seq.*len",
            "mask": "mask",
            "positions": "position",
        }
        fitting = (role for role, sign in signs.items() if self.axes and re.search(sign, lower))
        return next(fitting, "tokens")

    def _is_drawn(self, name: str, array: Array) -> bool:
        """Tell whether each step has other values. A few numbers are settings, unless tokens."""
        role = self._role(name)
        is_data = array.size > 4 or (bool(self.axes) and array.ndim > 1)
        return role in ("cache", "mask") or (role == "tokens" and is_data)

    def _shape(self, wanted: Input, like: Array, earlier: int, new: int, room: int) -> list[int]:
        role, rank, sizes = self._role(wanted.name), like.ndim, dict[int, int]()
        if role == "cache":
            rows = like.shape[axis := self.axes[wanted.name]]
            sizes = {axis: (earlier and (rows or room)) if _CONTEXT.search(wanted.name) else room}
        elif role == "mask":
            sizes = {rank - 1: earlier + new} | ({rank - 2: new} if rank > 2 else {})
        elif role == "positions" or (role == "tokens" and self.axes and rank > 1):
            sizes = {rank - 1 if role == "positions" else 1: new}
        return [sizes.get(a, n) if _is_free(wanted, a) else n for a, n in enumerate(like.shape)]


def as_steps(
    model: Model, inputs: Inputs, session: SessionOptions, has_sizes: bool, keys: int = 0
) -> Inputs:
    """Make steps of the inputs, unless they give the state and no flag asks for that.

    The state of each later step is a stand-in, until `rolled_out` has the CPU's. `has_sizes` says
    whether the user chose any size. If they chose none, the steps see more than so many `keys`.
    """
    state, sets = ModelState.of(model, session), [*inputs.sets]
    fed = {name for _, name in state.pairs}
    # With shared buffers --carry only names the pairs, since recorded feeds may skip steps.
    is_asked = session.steps or (session.carry and not session.shares_buffers)
    if not fed or (fed & inputs.given and not is_asked):
        return inputs
    seed = int(inputs.digest[:8], 16)
    count = session.steps or (len(sets) if sets[1:] or fed & inputs.given else _STEPS)
    if not fed & inputs.given:
        is_chosen = has_sizes or inputs.given
        own = state.tokens_in(sets[0]) if is_chosen else max(_PROMPT, keys + keys // 4)
        room = own + count if session.shares_buffers else 0
        if is_chosen or own <= _LONGEST_PROMPT:
            sets[0] = _first_step(state, sets[0], own, room, seed)
        else:  # The logits of such a prompt would fill the memory, so its keys are drawn.
            sets[0] = state.step(sets[0], own, 1, room or own, seed)
        sets[0] |= {name: inputs.sets[0][name] for name in inputs.given}
    sets = sets[:count]
    while len(sets) < count:
        earlier, room = state.keys_in(sets[-1]), state.room_in(sets[0])
        room = room if session.shares_buffers else max(room, earlier)
        sets.append(state.step(sets[-1], earlier, 1, room, seed + len(sets)))
    names = listed_briefly([repr(name) for _, name in state.pairs], 2)
    start = f"a prompt of {state.tokens_in(sets[0])} and " if state.axes else ""
    if start and (earlier := state.keys_in(sets[0]) - state.tokens_in(sets[0])) > _LONGEST_PROMPT:
        start = f"one token after {earlier} earlier keys, and "
    note = (
        f"The model has state in {names}. It ran {start}{counted(count - bool(start), 'step')}, "
        "and each side fed its own state back."
    )
    # The note on generated inputs gives the shapes from before they were made a prompt.
    notes = [re.sub(r"(?s)(from seed \d+): .*\. (A fault)", r"\1. \2", n) for n in inputs.notes]
    return replace(inputs, sets=sets, notes=[*notes, note], carry=state.pairs if sets[1:] else ())


def _first_step(state: ModelState, like: Arrays, length: int, room: int, seed: int) -> Arrays:
    """Return a prompt with empty caches, and zeros for any other state."""
    arrays = state.step(like, 0, length, room, seed)
    arrays = {**arrays, **({} if state.axes else like)}
    for wanted in (w for w in state.model.inputs if w.name in dict(state.pairs).values()):
        sizes = zip(wanted.shape or (), arrays[wanted.name].shape, strict=False)
        is_cached = wanted.name in state.axes  # Any other unnamed axis is the batch.
        shape = [1 if dim == "?" and not is_cached else size for dim, size in sizes]
        arrays[wanted.name] = np.zeros(
            shape or arrays[wanted.name].shape, arrays[wanted.name].dtype
        )
    return arrays


def _with_only(model: Model, names: dict[str, list[int]]) -> Model:
    """Return the model with these inputs alone, and no names that tie their sizes together."""
    return replace(
        model, inputs=tuple(replace(w, shape=None) for w in model.inputs if w.name in names)
    )


def _is_free(wanted: Input, axis: int) -> bool:
    return wanted.shape is None or isinstance(wanted.shape[axis], str)


def _are_alike(output: Input, wanted: Input) -> bool:
    if output.dtype != wanted.dtype or output.shape is None or wanted.shape is None:
        return output.dtype == wanted.dtype
    sizes = zip(output.shape, wanted.shape, strict=False)
    agree = all(isinstance(a, str) or isinstance(b, str) or a == b for a, b in sizes)
    return agree and len(output.shape) == len(wanted.shape)


def _growing_axis(wanted: Input, is_grouped: bool) -> int:
    """Return the last free axis of a cache that is not its batch, or else 0."""
    shape = wanted.shape or ()
    if is_grouped or not (is_cache(wanted.name) or any(is_cache(str(dim)) for dim in shape)):
        return 2 if is_grouped else 0
    free = [a for a, dim in enumerate(shape) if isinstance(dim, str) and "batch" not in dim.lower()]
    return max(free, default=0)
