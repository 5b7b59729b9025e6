"""Sums a finished run up, so that its reports need neither the model nor the cache."""

import importlib.metadata
import os
import platform
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._env.cache.release import release_of
from .._model.model import Arithmetic, Outline
from .._search.start import Study
from .._trial.log.answer import AnswerRecord, Asked, Surroundings
from .._trial.log.records import NO_REFERENCE
from .._trial.log.result import Result
from .._trial.program import DEFAULT_TIMEOUT
from .._util.text import without_secrets
from .outputs import Judged, describe_outputs
from .privacy import private_here


def sum_up(study: Study, result: Result) -> AnswerRecord:
    lab, bench, options = study.lab, study.bench, study.options
    folders = {"<cache>": lab.space.cache.root, "<run>": lab.folder.path}
    folders |= {"<shared cache>": behind.root} if (behind := lab.space.cache.behind) else {}
    folders |= {"<model>": bench.model.path.parent} if bench else {}
    dlls = sorted(lab.dlls.values(), key=lambda dll: dll.version)
    answer = AnswerRecord(
        result=result,
        asked=Asked(
            sources=tuple(map(_anywhere, options.places.sources)),
            tolerance=options.tolerance,
            fault=options.fault.value if options.fault else None,
            timeout=bench.timeout if bench else options.timeout or DEFAULT_TIMEOUT,
            span=str(options.span) if options.span else None,
            command=options.command,
            good=str(options.good) if options.good else None,
            bad=str(options.bad) if options.bad else None,
        ),
        surroundings=Surroundings(
            system=_system(),
            host=lab.space.host_facts.build,
            tool=importlib.metadata.version("dmlbisect"),
            private=private_here(folders | {"<folder>": Path.cwd()}),
        ),
        outline=bench.model.outline if bench else Outline("", 0, {}, {}, ()),
        arithmetic=bench.model.arithmetic if bench else Arithmetic(0),
        reference=bench.reference if bench else NO_REFERENCE,
        trials=tuple(record for record, _ in lab.done),
        outputs=(),
        releases=tuple(release_of(dll, lab.space.store) for dll in dlls),
    )
    if bench is None:
        return answer
    trials = [
        Judged(trial.value, *done, judgement)
        for trial, done, judgement in zip(result.trials, lab.done, lab.judgements(), strict=True)
    ]
    shown = answer.shown.setup if answer.shown else study.home
    return replace(answer, outputs=describe_outputs(bench.yardstick, trials, shown))


def _anywhere(source: str) -> str:
    """`source`, as it can be named from another folder."""
    is_folder = source not in ("nuget", "pypi") and os.path.isdir(source)
    return str(Path(source).resolve()) if is_folder else without_secrets(source)


def _system() -> str:
    if platform.system() == "Windows":
        return f"Windows {platform.release()} ({platform.version()})"
    with suppress(OSError):
        return f"Linux ({platform.freedesktop_os_release()['PRETTY_NAME']})"
    return platform.system()
