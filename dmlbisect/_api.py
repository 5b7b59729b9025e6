"""Defines the public functions, which import the rest only when they are called."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from ._application.session_options import OPTIONS
from ._arguments import FixArguments, Paths, RunArguments, StrPath, spell_out
from ._env.places import Places
from ._formats.cure import FixResult
from ._formats.result import Result, Results, T
from ._formats.scan import ScanResult
from ._util import Progress

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._search.options import RunOptions


# A str is a sequence of str too. The first overload wins, as it does here at run time.
@overload
def run(  # type: ignore[overload-overlap]
    model: StrPath | None = None, inputs: Paths = (), **flags: Unpack[RunArguments]
) -> Result: ...
@overload
def run(
    model: Sequence[StrPath], inputs: Paths = (), **flags: Unpack[RunArguments]
) -> Results[Result]: ...
def run(
    model: Paths | None = None, inputs: Paths = (), **flags: Unpack[RunArguments]
) -> Result | Results[Result]:
    """Do what `dmlbisect run` does. A list of models, or a folder, gives a `Results`.

    The other arguments are the command's flags, as docs/bisect.md names them. `progress` is called
    with each line of progress. Raises `InputError` for a wrong call or bad input, and
    `MachineError` if this machine or its network can't do the job.
    """
    from ._commands.run import run as search

    given = _known(flags, RunArguments)
    paths, progress = [*map(Path, _each(model or ()))], Progress(given.pop("progress", None))
    found = search(paths, _options(inputs, given), progress)
    if not (overall := found.overall):
        return _listed(model, paths, found.results[""])
    errors = {member.name: member.error for member in found.members if member.error}
    return Results(found.results, errors, overall.record.recommended, overall.run_dir)


@overload
def fix(  # type: ignore[overload-overlap]
    model: StrPath, inputs: Paths = (), **flags: Unpack[FixArguments]
) -> FixResult: ...
@overload
def fix(
    model: Sequence[StrPath], inputs: Paths = (), **flags: Unpack[FixArguments]
) -> Results[FixResult]: ...
def fix(
    model: Paths, inputs: Paths = (), **flags: Unpack[FixArguments]
) -> FixResult | Results[FixResult]:
    """Do what `dmlbisect fix` does with models or a run folder, and return what --json prints.

    The arguments, the errors and the result for several models are as for `run`.
    """
    from ._commands.fix.fix import FixOptions
    from ._commands.fix.fix import fix as cure

    given = _known(flags, FixArguments)
    paths, progress = [*map(Path, _each(model))], Progress(given.pop("progress", None))
    own = {name: given.pop(name) for name in ("proof", "catalogue", "budget") if name in given}
    output, result_file = (_path(given.pop(name, None)) for name in ("output", "result"))
    asked = FixOptions(output, result=result_file, **own)
    found = cure(paths, _options(inputs, given), asked, progress)
    results = {member.name: result for member, result in found if result}
    if "" in results:
        return _listed(model, paths, results[""])
    return Results(results, {member.name: member.error for member, result in found if not result})


def scan(
    models: Paths,
    *,
    dml: str | None = None,
    ort: str | None = None,
    shapes: str | Sequence[str] = (),
) -> ScanResult:
    """Do what `dmlbisect scan` does with models and folders, and return what --json prints.

    Raises `InputError` for a wrong call, or if the one file that is named can't be read.
    """
    from ._commands.scan import scan as look

    return look([Path(each) for each in _each(models)], dml, ort, _each(shapes))


spell_out(run, RunArguments)
spell_out(fix, FixArguments)


def _known(flags: Mapping[str, object], arguments: type) -> dict[str, Any]:
    names = {*arguments.__annotations__, *(option.name for option in OPTIONS.values())}
    if unknown := flags.keys() - names:
        raise TypeError(f"There is no argument {min(unknown)!r}.")
    return {**flags}


def _options(inputs: Paths, flags: dict[str, Any]) -> RunOptions:
    from ._search.options import RunOptions

    sources, dlls = (_each(flags.pop(name, ())) for name in ("sources", "dlls"))
    python, app_dir, cache = (_path(flags.pop(n, None)) for n in ("python", "app_dir", "cache"))
    places = Places(
        sources, (*map(Path, dlls),), python, app_dir, flags.pop("offline", False), cache
    )
    flags |= {"shapes": _each(flags.get("shapes", ())), "out": _path(flags.get("out"))}
    flags["adapter"] = None if flags.get("adapter") is None else str(flags["adapter"])
    return RunOptions.parse(None, _each(inputs), places, **flags)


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
