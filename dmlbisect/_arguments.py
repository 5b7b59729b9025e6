"""The keyword arguments of the public functions, with their types. docs/bisect.md has the flags."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TypedDict

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


class SessionArguments(TypedDict, total=False):
    session: Mapping[str, str] | None
    provider_options: Mapping[str, str] | None
    free_dims: Mapping[str, int] | None
    optimisation: str | None
    io_binding: bool
    steps: int | None
    carry: Mapping[str, str] | None
    buffers: str | None
    threads: int | None
    sessions: str | None
    repeat: int | None
    lock: bool
    released: bool
    keep_newest: bool
    together: bool


class SharedArguments(SessionArguments, total=False):
    shapes: str | Iterable[str]
    seed: int | None
    dml: str | None
    ort: str | None
    adapter: int | str | None
    sources: Paths
    dlls: Paths
    python: StrPath | None
    app_dir: StrPath | None
    rtol: float | None
    atol: float | None
    timeout: float | None
    session_timeout: float | None
    provider: str | None
    command: str | None
    fault: str | None
    out: StrPath | None
    offline: bool
    cache: StrPath | None
    progress: Callable[[str], object] | None


class RunArguments(SharedArguments, total=False):
    axis: str | None
    span: str | None
    good: str | None
    bad: str | None
    all_releases: bool


class FixArguments(SharedArguments, total=False):
    output: StrPath | None
    proof: bool
    catalogue: bool
    budget: float | None
    result: StrPath | None


def spell_out(function: Callable[..., object], arguments: type) -> None:
    """Have `help` and an interactive prompt show each argument in the place of `**flags`."""
    signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    *first, _ = signature.parameters.values()
    named = [
        inspect.Parameter(name, kind, default=..., annotation=annotation)
        for name, annotation in arguments.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*first, *named])
