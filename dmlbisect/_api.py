"""Defines the public function, which imports the rest only when it is called."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from ._trial.log.result import Result
from ._util.progress import Progress

StrPath = str | os.PathLike[str]


def run(
    model: StrPath | None = None,
    inputs: StrPath | Iterable[StrPath] = (),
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
    sources: StrPath | Iterable[StrPath] = (),
    dlls: StrPath | Iterable[StrPath] = (),
    fault: str | None = None,
    python: StrPath | None = None,
    app_dir: StrPath | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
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
    from ._env.places import Places
    from ._search.options import RunOptions

    places = Places(
        sources=_each(sources),
        dlls=tuple(map(Path, _each(dlls))),
        python=_path(python),
        app_dir=_path(app_dir),
        offline=offline,
        cache=_path(cache),
    )
    options = RunOptions.parse(
        _path(model),
        _each(inputs),
        places,
        shapes=_each(shapes),
        seed=seed,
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
        out=_path(out),
    )
    return search(options, Progress(progress))


def _each(given: StrPath | Iterable[StrPath]) -> tuple[str, ...]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return tuple(os.fspath(path) for path in paths)


def _path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(given)
