"""The options with which the user's application makes its session."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .._model.inputs.arrays import Arrays
from .._model.model import Model
from .._util.errors import InputError
from .._util.text import flag_words, listed

LEVELS = {
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
_LEVEL_NAMES = {level: name for name, level in LEVELS.items()}
_LONGEST_KEY, _LONGEST_VALUE = 128, 1024  # Older runtimes refuse more.


@dataclass(frozen=True)
class SessionOptions:
    config: tuple[tuple[str, str], ...] = ()
    provider: tuple[tuple[str, str], ...] = ()
    free_dims: tuple[tuple[str, int], ...] = ()
    optimisation: str | None = None  # a name in GraphOptimizationLevel
    io_binding: bool = False

    @classmethod
    def parse(
        cls,
        session: Iterable[str] = (),
        provider_options: Iterable[str] = (),
        free_dims: Iterable[str] = (),
        optimisation: str | None = None,
        io_binding: bool = False,
    ) -> "SessionOptions":
        provider = _pairs("--provider-option", provider_options, "disable_metacommands=true")
        if "device_id" in dict(provider):
            raise InputError("--provider-option device_id names a GPU.\nGive it as --adapter.")
        level = optimisation and LEVELS.get(optimisation.lower(), optimisation.upper())
        if optimisation is not None and level not in _LEVEL_NAMES:
            raise InputError(
                f"--optimisation {optimisation!r} is unknown.\nChoose {listed(LEVELS, 'or')}."
            )
        config = _pairs("--session", session, "ep.dml.disable_graph_fusion=1")
        return cls(config, provider, _sizes(free_dims), level, io_binding)

    def over(self, others: "SessionOptions") -> "SessionOptions":
        """Return `others`, with these options added or in their place."""
        return SessionOptions(
            tuple(sorted(dict(others.config + self.config).items())),
            tuple(sorted(dict(others.provider + self.provider).items())),
            tuple(sorted(dict(others.free_dims + self.free_dims).items())),
            self.optimisation or others.optimisation,
            self.io_binding or others.io_binding,
        )

    def fixing(self, sizes: Mapping[str, int]) -> "SessionOptions":
        return SessionOptions(free_dims=tuple(sizes.items())).over(self)

    def within(self, model: Model) -> "SessionOptions":
        """Leave out the dimensions that the model does not have."""
        return replace(self, free_dims=tuple(d for d in self.free_dims if d[0] in model.free_dims))

    @property
    def flags(self) -> list[str]:
        named = (
            ("--session", self.config),
            ("--provider-option", self.provider),
            ("--free-dim", self.free_dims),
        )
        pairs = [(flag, f"{key}={value}") for flag, each in named for key, value in each]
        level = "--optimisation", _LEVEL_NAMES.get(self.optimisation or "")
        return flag_words([*pairs, level]) + (["--io-binding"] if self.io_binding else [])

    def __bool__(self) -> bool:
        return bool(self.flags)

    def __str__(self) -> str:
        return listed(self._words())

    def require_fit(self, model: Model) -> None:
        for name, size in self.free_dims:
            if name not in model.free_dims:
                near = difflib.get_close_matches(name, model.free_dims, 1, 0)
                advice = f"Is it {near[0]!r}?" if near else "Leave it out: the model names none."
                raise InputError(
                    f"--free-dim {name}={size}: no input of {model.path.name} has a free "
                    f"dimension of that name.\n{advice}"
                )
        unbound = [w for w in model.inputs if not w.optional and (w.sequence or w.dtype == "str")]
        if self.io_binding and unbound:
            raise InputError(f"IO binding can't take the input {unbound[0]}.\nLeave it out.")

    def require_sizes(self, model: Model, sets: Sequence[Arrays]) -> None:
        fixed = dict(self.free_dims)
        given = ((w, each[w.name]) for each in sets for w in model.inputs if w.name in each)
        for wanted, array in given:
            for name, size in zip(wanted.shape or (), array.shape, strict=False):
                if isinstance(name, str) and fixed.get(name, size) != size:
                    raise InputError(
                        f"--free-dim fixes {name!r} at {fixed[name]}, and the input "
                        f"{wanted.name!r} has {size} there.\nGive inputs of that size, or change "
                        "the flag."
                    )

    def _words(self) -> Iterator[str]:
        yield from (f"{name!r} fixed at {size}" for name, size in self.free_dims)
        yield from (f"the entry {key}={value}" for key, value in self.config)
        yield from (f"the provider option {key}={value}" for key, value in self.provider)
        yield from filter(None, [self.optimisation, ("IO binding" if self.io_binding else "")])


def _pairs(flag: str, texts: Iterable[str], example: str) -> tuple[tuple[str, str], ...]:
    found: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        fits = len(key) <= _LONGEST_KEY and len(value) <= _LONGEST_VALUE and text.isprintable()
        if not ((key := key.strip()) and equals and fits):
            raise InputError(f"{flag} {text[:200]!r} is not understood.\nWrite it as {example}.")
        if found.setdefault(key, value.strip()) != value.strip():
            raise InputError(f"{flag} gives {key} two values.\nGive one of them.")
    return tuple(sorted(found.items()))


def _sizes(texts: Iterable[str]) -> tuple[tuple[str, int], ...]:
    found: dict[str, int] = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=\s*([0-9]{1,10})\s*", text, re.DOTALL)):
            raise InputError(f"--free-dim {text!r} is not understood.\nWrite it as length=1024.")
        if found.setdefault(name := match[1].strip(), int(match[2])) != int(match[2]):
            raise InputError(f"--free-dim gives {name} two sizes.\nGive one of them.")
    return tuple(sorted(found.items()))
