"""Defines the public functions, which import the rest only when they are called."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ._env.places import Places
from ._faults.result import ScanResult
from ._trial.log.cure import FixResult
from ._trial.log.result import Result
from ._util.progress import Progress

StrPath = str | os.PathLike[str]


def run(
    model: StrPath | None = None,
    inputs: StrPath | Iterable[StrPath] = (),
    *,
    shapes: str | Iterable[str] = (),
    seed: int | None = None,
    session: Mapping[str, str] | None = None,
    free_dims: Mapping[str, int] | None = None,
    optimisation: str | None = None,
    provider_options: Mapping[str, str] | None = None,
    io_binding: bool = False,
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
    sources: StrPath | Iterable[StrPath] = (),
    dlls: StrPath | Iterable[StrPath] = (),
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
) -> Result:
    """Do what `dmlbisect run` does, and return what it writes to result.json.

    The arguments are the command's flags. `progress` is called with each line of progress.
    Raises `InputError` for a wrong call or bad input, and `MachineError` if this machine or its
    network can't do the job.
    """
    from ._commands.run import run as search
    from ._search.options import RunOptions

    places = _places(sources, dlls, python, app_dir, offline, cache)
    options = RunOptions.parse(
        _path(model),
        _each(inputs),
        places,
        shapes=_each(shapes),
        seed=seed,
        session=_pairs(session),
        free_dims=_pairs(free_dims),
        optimisation=optimisation,
        provider_options=_pairs(provider_options),
        io_binding=io_binding,
        axis=axis,
        span=span,
        dml=dml,
        provider=provider,
        command=command,
        good=good,
        bad=bad,
        all_releases=all_releases,
        ort=ort,
        adapter=None if adapter is None else str(adapter),
        fault=fault,
        rtol=rtol,
        atol=atol,
        timeout=timeout,
        session_timeout=session_timeout,
        out=_path(out),
    )
    return search(options, Progress(progress))


def fix(
    model: StrPath,
    inputs: StrPath | Iterable[StrPath] = (),
    *,
    output: StrPath | None = None,
    proof: bool = True,
    catalogue: bool = True,
    budget: float | None = None,
    shapes: str | Iterable[str] = (),
    seed: int | None = None,
    session: Mapping[str, str] | None = None,
    free_dims: Mapping[str, int] | None = None,
    optimisation: str | None = None,
    provider_options: Mapping[str, str] | None = None,
    io_binding: bool = False,
    dml: str | None = None,
    ort: str | None = None,
    adapter: int | str | None = None,
    sources: StrPath | Iterable[StrPath] = (),
    dlls: StrPath | Iterable[StrPath] = (),
    python: StrPath | None = None,
    app_dir: StrPath | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
    session_timeout: float | None = None,
    offline: bool = False,
    cache: StrPath | None = None,
    progress: Callable[[str], object] | None = None,
) -> FixResult:
    """Do what `dmlbisect fix` does with a model or a run folder, and return what --json prints.

    The arguments and the errors are as for `run`. `proof=False` is --no-proof.
    """
    from ._commands.fix.fix import FixOptions
    from ._commands.fix.fix import fix as cure
    from ._search.options import RunOptions

    options = RunOptions.parse(
        Path(model),
        _each(inputs),
        _places(sources, dlls, python, app_dir, offline, cache),
        shapes=_each(shapes),
        seed=seed,
        session=_pairs(session),
        free_dims=_pairs(free_dims),
        optimisation=optimisation,
        provider_options=_pairs(provider_options),
        io_binding=io_binding,
        dml=dml,
        ort=ort,
        adapter=None if adapter is None else str(adapter),
        rtol=rtol,
        atol=atol,
        timeout=timeout,
        session_timeout=session_timeout,
    )
    return cure(options, FixOptions(_path(output), proof, catalogue, budget), Progress(progress))


def scan(
    models: StrPath | Iterable[StrPath], *, dml: str | None = None, ort: str | None = None
) -> ScanResult:
    """Do what `dmlbisect scan` does with models and folders, and return what --json prints.

    Raises `InputError` for a wrong call, or if the one file that is named can't be read.
    """
    from ._commands.scan import scan as look

    return look([Path(each) for each in _each(models)], dml, ort)


def _places(
    sources: StrPath | Iterable[StrPath],
    dlls: StrPath | Iterable[StrPath],
    python: StrPath | None,
    app_dir: StrPath | None,
    offline: bool,
    cache: StrPath | None,
) -> Places:
    files = tuple(map(Path, _each(dlls)))
    return Places(_each(sources), files, _path(python), _path(app_dir), offline, _path(cache))


def _each(given: StrPath | Iterable[StrPath]) -> tuple[str, ...]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return tuple(os.fspath(path) for path in paths)


def _path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(given)


def _pairs(given: Mapping[str, object] | None) -> list[str]:
    return [f"{key}={value}" for key, value in (given or {}).items()]
