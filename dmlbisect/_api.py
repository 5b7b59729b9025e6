"""Defines the public functions, which import the rest only when they are called."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from ._env.places import Places
from ._faults.result import ScanResult
from ._trial.log.cure import FixResult
from ._trial.log.result import Result, Results, T
from ._util.progress import Progress

if TYPE_CHECKING:
    from ._search.options import RunOptions

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


@overload
def run(model: StrPath | None = None, inputs: Paths = (), **flags: Any) -> Result: ...
@overload
def run(model: Sequence[StrPath], inputs: Paths = (), **flags: Any) -> Results[Result]: ...
def run(
    model: Paths | None = None,
    inputs: Paths = (),
    *,
    shapes: str | Iterable[str] = (),
    seed: int | None = None,
    axis: str | None = None,
    span: str | None = None,
    dml: str | None = None,
    provider: str | None = None,
    command: str | None = None,
    good: str | None = None,
    bad: str | None = None,
    all_releases: bool = False,
    ort: str | None = None,
    adapter: int | str | None = None,
    sources: Paths = (),
    dlls: Paths = (),
    fault: str | None = None,
    python: StrPath | None = None,
    app_dir: StrPath | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
    session_timeout: float | None = None,
    offline: bool = False,
    out: StrPath | None = None,
    cache: StrPath | None = None,
    progress: Callable[[str], object] | None = None,
    **session_options: Any,
) -> Result | Results[Result]:
    """Do what `dmlbisect run` does. A list of models, or a folder, gives a `Results`.

    The arguments are the command's flags, and the fields of a session file. `progress` is called
    with each line of progress. Raises `InputError` for a wrong call or bad input, and
    `MachineError` if this machine or its network can't do the job.
    """
    options = _options(locals())
    from ._commands.run import run as search

    found = search(paths := [*map(Path, _each(model or ()))], options, Progress(progress))
    if not (overall := found.overall):
        return _listed(model, paths, found.results[""])
    errors = {member.name: member.error for member in found.members if member.error}
    return Results(found.results, errors, overall.record.recommended, overall.run_dir)


@overload
def fix(model: StrPath, inputs: Paths = (), **flags: Any) -> FixResult: ...
@overload
def fix(model: Sequence[StrPath], inputs: Paths = (), **flags: Any) -> Results[FixResult]: ...
def fix(
    model: Paths,
    inputs: Paths = (),
    *,
    output: StrPath | None = None,
    proof: bool = True,
    catalogue: bool = True,
    budget: float | None = None,
    shapes: str | Iterable[str] = (),
    seed: int | None = None,
    dml: str | None = None,
    ort: str | None = None,
    adapter: int | str | None = None,
    sources: Paths = (),
    dlls: Paths = (),
    python: StrPath | None = None,
    app_dir: StrPath | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
    session_timeout: float | None = None,
    offline: bool = False,
    cache: StrPath | None = None,
    progress: Callable[[str], object] | None = None,
    **session_options: Any,
) -> FixResult | Results[FixResult]:
    """Do what `dmlbisect fix` does with models or a run folder, and return what --json prints.

    The arguments, the errors and the result for several models are as for `run`.
    """
    options = _options(locals(), "output", "proof", "catalogue", "budget")
    from ._commands.fix.fix import FixOptions
    from ._commands.fix.fix import fix as cure

    asked = FixOptions(_path(output), proof, catalogue, budget)
    found = cure(paths := [*map(Path, _each(model))], options, asked, Progress(progress))
    results = {member.name: result for member, result in found if result}
    if "" in results:
        return _listed(model, paths, results[""])
    return Results(results, {member.name: member.error for member, result in found if not result})


def scan(models: Paths, *, dml: str | None = None, ort: str | None = None) -> ScanResult:
    """Do what `dmlbisect scan` does with models and folders, and return what --json prints.

    Raises `InputError` for a wrong call, or if the one file that is named can't be read.
    """
    from ._commands.scan import scan as look

    return look([Path(each) for each in _each(models)], dml, ort)


def _options(arguments: dict[str, Any], *others: str) -> "RunOptions":
    """Read the arguments of `run` or `fix`, but for the `others`."""
    flags = {n: v for n, v in arguments.items() if n not in ("model", "progress", *others)}
    from ._search.options import RunOptions
    from ._trial.session_options import OPTIONS

    session = flags.pop("session_options")
    if unknown := session.keys() - {option.name for option in OPTIONS.values()}:
        raise TypeError(f"There is no argument {min(unknown)!r}.")
    sources, dlls, inputs, shapes = (
        _each(flags.pop(n)) for n in ("sources", "dlls", "inputs", "shapes")
    )
    python, app_dir, cache, out = (
        _path(flags.pop(n, None)) for n in ("python", "app_dir", "cache", "out")
    )
    places = Places(sources, tuple(map(Path, dlls)), python, app_dir, flags.pop("offline"), cache)
    flags["adapter"] = None if flags["adapter"] is None else str(flags["adapter"])
    return RunOptions.parse(None, inputs, places, shapes=shapes, out=out, **flags, **session)


def _listed(model: Paths | None, paths: Sequence[Path], result: T) -> T | Results[T]:
    """Return the result of one file, in a `Results` if that file was given in a list."""
    if not paths or isinstance(model, str | os.PathLike):
        return result
    return Results({paths[0].stem: result}, {})


def _each(given: Paths) -> tuple[str, ...]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return tuple(os.fspath(path) for path in paths)


def _path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(given)
