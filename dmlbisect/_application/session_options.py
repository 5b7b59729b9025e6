"""The options with which the user's application makes its session.

Each is declared once, as a field of `SessionOptions`. Its flag, its field in the session file, its
argument in the API, its part of a key and its printed lines follow from that. It takes effect in
worker/opening.py.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from .._util import InputError, listed, listed_briefly
from .._util.text import origin_of
from .._worker.feeds import GRAPH_CAPTURE
from .._worker.repeats import has_repeats

if TYPE_CHECKING:  # --help loads this module, and has to stay quick.
    from .._model.inputs.arrays import Arrays
    from .._model.model import Model

LEVELS = {
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "layout": "ORT_ENABLE_LAYOUT",
    "all": "ORT_ENABLE_ALL",
}
_LEVEL_NAMES = {level: name for name, level in LEVELS.items()}
_LONGEST_KEY, _LONGEST_VALUE = 128, 1024  # Older runtimes refuse more.
_MOST_STEPS, MOST_THREADS, _MOST_REPEATS = 256, 64, 1_000_000
SHARED = "shared"
Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, kw_only=True)
class Option:
    """How an option is given and shown. `words` and `lines` take its {key} and its {value}."""

    name: str  # in the API and in the session file
    flags: tuple[str, ...]
    metavar: str = ""  # It has an "=" if the option is a mapping, and is empty for a switch.
    help: str
    kind: Any  # its type in the session file
    read: Callable[[str, Any], object] = lambda flag, given: given  # checks what was given
    spell: Callable[[Any], str] = str  # gives a value as its flag takes it
    words: str | Mapping[str, str]  # for any value, or for each
    # In Python, C#, C++ and, if it has the option, JavaScript. {bare} is the value with no quotes.
    lines: tuple[str, ...] = ()

    @property
    def is_mapping(self) -> bool:
        return "=" in self.metavar

    def in_words(self, key: str, value: Any) -> str:
        words = self.words if isinstance(self.words, str) else self.words[value]
        return words.format(key=key, value=value)

    def items(self, value: Any) -> list[tuple[str, Any]]:
        """Return the pairs of a mapping, or else the value with no key, if it is set."""
        return list(dict(value or ()).items()) if self.is_mapping or not value else [("", value)]


def _pairs(flag: str, texts: Iterable[str]) -> Pairs:
    found: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        fits = len(key) <= _LONGEST_KEY and len(value) <= _LONGEST_VALUE and text.isprintable()
        if not ((key := key.strip()) and equals and fits):
            raise InputError(f"{flag} {text[:200]!r} is not understood.\nWrite it as KEY=VALUE.")
        if found.setdefault(key, value.strip()) != value.strip():
            raise InputError(f"{flag} gives {key} two values.\nGive one of them.")
    if flag == "--provider-option" and "device_id" in found:
        raise InputError(f"{flag} device_id names a GPU.\nGive it as --adapter.")
    return tuple(sorted(found.items()))


def _sizes(flag: str, texts: Iterable[str]) -> tuple[tuple[str, int], ...]:
    found: dict[str, int] = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=\s*([0-9]{1,10})\s*", text, re.DOTALL)):
            raise InputError(f"{flag} {text!r} is not understood.\nWrite it as length=1024.")
        if found.setdefault(name := match[1].strip(), int(match[2])) != int(match[2]):
            raise InputError(f"{flag} gives {name} two sizes.\nGive one of them.")
    return tuple(sorted(found.items()))


def _level(flag: str, text: str) -> str:
    if (level := LEVELS.get(text.lower(), text.upper())) not in _LEVEL_NAMES:
        raise InputError(f"{flag} {text!r} is unknown.\nChoose {listed(LEVELS, 'or')}.")
    return level


def _count(most: int, flag: str, given: object) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(given)) or not 0 < int(str(given)) <= most:
        raise InputError(f"{flag} {given!r} is out of range.\nGive 1 to {most}.")
    return int(str(given))


def _shared_or(other: str, flag: str, text: str) -> str:
    if text not in (other, SHARED):
        raise InputError(f"{flag} {text!r} is unknown.\nChoose {other} or {SHARED}.")
    return text


_CONFIG = Option(
    name="session",
    flags=("--session",),
    metavar="KEY=VALUE",
    help="A session entry that your application sets. May be repeated.",
    kind=dict[str, str],
    read=_pairs,
    words="the entry {key}={value}",
    lines=(
        "options.add_session_config_entry({key}, {value})",
        "options.AddSessionConfigEntry({key}, {value});",
        "options.AddConfigEntry({key}, {value});",
        "options.extra = {{ ...options.extra, {key}: {value} }};",
    ),
)
_PROVIDER = Option(
    name="provider_options",
    flags=("--provider-option",),
    metavar="KEY=VALUE",
    help="An option that it gives the provider. May be repeated.",
    kind=dict[str, str],
    read=_pairs,
    words="the provider option {key}={value}",
)
_FREE_DIMS = Option(
    name="free_dims",
    flags=("--free-dim",),
    metavar="NAME=N",
    help="A free dimension that its session fixes. May be repeated.",
    kind=dict[str, int],
    read=_sizes,
    words="{key!r} fixed at {value}",
    lines=(
        "options.add_free_dimension_override_by_name({key}, {value})",
        "options.AddFreeDimensionOverrideByName({key}, {value});",
        "Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverrideByName(options, {key}, {value}));",
        "// onnxruntime-node fixes no dimension, so export the model with {key} as {value}.",
    ),
)
_OPTIMISATION = Option(
    name="optimisation",
    flags=("--optimisation", "--optimization"),
    metavar="LEVEL",
    help=f"Its optimisation level: {listed(LEVELS, 'or')}.",
    kind=str,
    read=_level,
    spell=_LEVEL_NAMES.__getitem__,
    words="{value}",
    lines=(
        "options.graph_optimization_level = ort.GraphOptimizationLevel.{bare}",
        "options.GraphOptimizationLevel = GraphOptimizationLevel.{bare};",
        "options.SetGraphOptimizationLevel({bare});",
        "options.graphOptimizationLevel = {spelt};",
    ),
)
_IO_BINDING = Option(
    name="io_binding",
    flags=("--io-binding",),
    help="Run through IO binding, as it does.",
    kind=bool,
    words="IO binding",
    lines=tuple(f"{mark} Run it through IO binding, as before." for mark in ("#", "//", "//")),
)
_STEPS = Option(
    name="steps",
    flags=("--steps",),
    metavar="N",
    help="Run a model with state so many times in a row. The default is 4.",
    kind=int,
    read=partial(_count, _MOST_STEPS),
    words="{value} steps",
)
_CARRY = Option(
    name="carry",
    flags=("--carry",),
    metavar="OUTPUT=INPUT",
    help="An output that is fed back as state, if its name does not show that. May be repeated.",
    kind=dict[str, str],
    read=_pairs,
    words="{key!r} fed back as {value!r}",
)
_BUFFERS = Option(
    name="buffers",
    flags=("--buffers",),
    metavar="separate|shared",
    help="Whether it binds each past and its present to one buffer, as GenAI does.",
    kind=str,
    read=partial(_shared_or, "separate"),
    words="{value} buffers for past and present",
)


_THREADS = Option(
    name="threads",
    flags=("--threads",),
    metavar="N",
    help="Run the model in so many threads at once.",
    kind=int,
    read=partial(_count, MOST_THREADS),
    words="{value} threads",
)
_SESSIONS = Option(
    name="sessions",
    flags=("--sessions",),
    metavar="each|shared",
    help="Whether each thread has a session of its own. The default is each.",
    kind=str,
    read=partial(_shared_or, "each"),
    words={"each": "a session for each thread", SHARED: "one session for all threads"},
)
_REPEAT = Option(
    name="repeat",
    flags=("--repeat",),
    metavar="N",
    help="Run the inputs so many more times in each thread, and watch the memory.",
    kind=int,
    read=partial(_count, _MOST_REPEATS),
    words="{value} repeats",
)
_LOCK = Option(
    name="lock",
    flags=("--lock",),
    help="Hold one lock around every run, so that the threads take turns.",
    kind=bool,
    words="one lock around every run",
)
_TOGETHER = Option(
    name="together",
    flags=("--together",),
    help="Replay the other models of its recording too, in their order or their threads.",
    kind=bool,
    words="the program's other models",
)
_RELEASED = Option(
    name="released",
    flags=("--released",),
    help="Make a newer session and release it before the runs, as it does.",
    kind=bool,
    words="a newer session released",
)
_KEEP_NEWEST = Option(
    name="keep_newest",
    flags=("--keep-newest",),
    help="Make one more session before that release, and keep it.",
    kind=bool,
    words="the newest session kept",
    lines=tuple(
        f"{mark} Before you release any session, make one more of any small model, and keep it."
        for mark in ("#", "//", "//", "//")
    ),
)


@dataclass(frozen=True)
class SessionOptions:
    config: Annotated[Pairs, _CONFIG] = ()
    provider: Annotated[Pairs, _PROVIDER] = ()
    free_dims: Annotated[tuple[tuple[str, int], ...], _FREE_DIMS] = ()
    optimisation: Annotated[str | None, _OPTIMISATION] = None
    io_binding: Annotated[bool, _IO_BINDING] = False
    steps: Annotated[int | None, _STEPS] = None
    carry: Annotated[Pairs, _CARRY] = ()
    buffers: Annotated[str | None, _BUFFERS] = None
    threads: Annotated[int | None, _THREADS] = None
    sessions: Annotated[str | None, _SESSIONS] = None
    repeat: Annotated[int | None, _REPEAT] = None
    lock: Annotated[bool, _LOCK] = False
    released: Annotated[bool, _RELEASED] = False
    keep_newest: Annotated[bool, _KEEP_NEWEST] = False
    together: Annotated[bool, _TOGETHER] = False

    @property
    def has_threads(self) -> bool:
        return (self.threads or 1) > 1

    @property
    def has_repeats(self) -> bool:
        return has_repeats(vars(self))

    @property
    def alone(self) -> "SessionOptions":
        return replace(self, threads=None, sessions=None, repeat=None, lock=False, together=False)

    @property
    def captures_graph(self) -> bool:
        return (GRAPH_CAPTURE, "1") in self.config

    @property
    def shares_buffers(self) -> bool:
        return self.buffers == SHARED

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "SessionOptions":
        """Read the options by their public names. A mapping may be given as KEY=VALUE texts."""
        values: dict[str, Any] = {}
        for name, option in OPTIONS.items():
            if isinstance(value := given.get(option.name), Mapping):
                value = [f"{key}={each}" for key, each in value.items()]
            if value is not None:
                values[name] = option.read(option.flags[0], value)
        return cls(**values)

    def over(self, others: "SessionOptions") -> "SessionOptions":
        """Return `others`, with these options added or in their place."""
        values = {}
        for name, option in OPTIONS.items():
            own, other = getattr(self, name), getattr(others, name)
            if option.is_mapping:
                own = (*sorted([*own, *(pair for pair in other if pair[0] not in dict(own))]),)
            values[name] = own or other
        return SessionOptions(**values)

    def fixing(self, sizes: Mapping[str, int]) -> "SessionOptions":
        return SessionOptions(free_dims=tuple(sizes.items())).over(self)

    def within(self, model: "Model") -> "SessionOptions":
        """Leave out the dimensions and the outputs that the model does not have."""
        outputs = {each.name for each in model.outputs}
        return replace(
            self,
            free_dims=tuple(pair for pair in self.free_dims if pair[0] in model.free_dims),
            carry=tuple(pair for pair in self.carry if pair[0] in outputs),
        )

    def as_settings(self) -> dict[str, Any]:
        """Return the options as a worker gets them, with a dict for each mapping."""
        return {n: dict(v) if OPTIONS[n].is_mapping else v for n, v in vars(self).items()}

    @property
    def flags(self) -> list[str]:
        words = []
        for option, key, value in items_of(vars(self)):
            text = f"{key}={value}" if option.is_mapping else option.spell(value)
            words += [option.flags[0], text] if option.metavar else [option.flags[0]]
        return words

    def __bool__(self) -> bool:
        return bool(self.flags)

    def __str__(self) -> str:
        return listed(o.in_words(k, v) for o, k, v in items_of(vars(self)))

    def require_names(self, models: Sequence["Model"]) -> None:
        """Refuse a fixed dimension, or a pair of state, that none of the models has."""
        for output, fed in self.carry:
            sides = [([o.name for o in m.outputs], [i.name for i in m.inputs]) for m in models]
            if not any(output in outputs and fed in inputs for outputs, inputs in sides):
                gives, takes = (listed_briefly([*map(repr, side)]) for side in sides[0])
                raise InputError(
                    f"--carry {output}={fed} names no output and input of the model.\n"
                    f"Choose an output such as {gives}, and an input such as {takes}."
                )
        names = [name for model in models for name in model.free_dims]
        for name, size in (pair for pair in self.free_dims if pair[0] not in names):
            near = difflib.get_close_matches(name, names, 1, 0)
            whose = "no model" if models[1:] else f"no input of {models[0].path.name}"
            raise InputError(
                f"{origin_of(name, '--free-dim')} fixes {name!r} at {size}, and {whose} has a free "
                f"dimension of that name.\n{f'Is it {near[0]!r}?' if near else 'Leave it out.'}"
            )

    def require_fit(self, model: "Model", sets: Sequence["Arrays"]) -> None:
        """Refuse inputs that a session with these options would not take."""
        unbound = [w for w in model.inputs if not w.optional and (w.sequence or w.dtype == "str")]
        if self.io_binding and unbound:
            raise InputError(f"IO binding can't take the input {unbound[0]}.\nLeave it out.")
        given = [(w, each[w.name]) for each in sets for w in model.inputs if w.name in each]
        for name, fixed in self.free_dims:
            for wanted, array in given:
                sizes = zip(wanted.shape or (), array.shape, strict=False)
                if others := [size for dim, size in sizes if dim == name and size != fixed]:
                    raise InputError(
                        f"{origin_of(name, '--free-dim')} fixes {name!r} at {fixed}, and the input "
                        f"{wanted.name!r} has {others[0]} there.\nGive inputs of that size, or "
                        "another --free-dim."
                    )


_TYPES: dict[str, Any] = {field.name: field.type for field in fields(SessionOptions)}
OPTIONS: dict[str, Option] = {name: kind.__metadata__[0] for name, kind in _TYPES.items()}


def items_of(values: Mapping[str, Any]) -> Iterator[tuple[Option, str, Any]]:
    """Yield the option, the key and the value of all that is set in `values`, by field name."""
    for name, option in OPTIONS.items():
        yield from ((option, *item) for item in option.items(values.get(name)))
