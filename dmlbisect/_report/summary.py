"""Summarises a finished run, so that its reports need neither the model nor the cache."""

import importlib.metadata
import os
import platform
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._env.cache.release import release_of
from .._env.sources.source import Unavailable
from .._judge.layers import layers_in
from .._model.model import Arithmetic, Outline
from .._search.answer import Answer
from .._search.outputs import describe_outputs
from .._trial.case import TestCase
from .._trial.log.answer import AnswerRecord, Asked, Surroundings
from .._trial.log.records import NO_REFERENCE, TrialRecord
from .._util import Version
from .._util.text import without_secrets
from .privacy import private_here
from .result import result_of


def sum_up(answer: Answer) -> AnswerRecord:
    search, (result, shared_notes) = answer.search, result_of(answer)
    space, options, case = search.space, search.options, search.case
    model = case.model if isinstance(case, TestCase) else None
    folders = {"<cache>": space.cache.root, "<run>": case.folder.path}
    folders |= {"<shared cache>": behind.root} if (behind := space.cache.behind) else {}
    folders |= {"<model>": model.path.parent} if model else {}
    dlls = sorted(search.runner.dlls_used.values(), key=lambda dll: dll.version)
    known = earlier.releases if (earlier := case.folder.last_answer()) else ()
    certain = [match for match in search.known if match.certain]
    record = AnswerRecord(
        result=result,
        asked=Asked(
            sources=tuple(map(_anywhere, options.places.sources)),
            tolerance=options.tolerance,
            fault=options.fault.value if options.fault else None,
            timeout=case.timeout,
            span=str(options.span) if options.span else None,
            command=options.command,
            good=str(options.good) if options.good else None,
            bad=str(options.bad) if options.bad else None,
        ),
        surroundings=Surroundings(
            system=_system(),
            host=space.host_facts.build,
            tool=importlib.metadata.version("dmlbisect"),
            private=private_here(folders | {"<folder>": Path.cwd()}),
        ),
        outline=model.outline if model else Outline("", 0, {}, {}, ()),
        arithmetic=model.arithmetic if model else Arithmetic(0),
        reference=search.reference or NO_REFERENCE,
        trials=tuple(outcome.record for outcome in search.outcomes),
        outputs=(),
        releases=tuple(release_of(dll, space.store, known) for dll in dlls),
        shared_notes=shared_notes,
        known_faults=(*sorted({m.fault for m in certain if m.effect == result.fault}),),
    )
    if not isinstance(case, TestCase):
        return record
    shown = record.shown.setup if record.shown else answer.setup
    return replace(
        record,
        outputs=describe_outputs(search.runner, case, search.outcomes, shown, search.axis.value),
        layers=_layers(answer, case, record.shown or next(iter(record.trials), None)),
    )


def _layers(answer: Answer, case: TestCase, trial: TrialRecord | None) -> str:
    """Measure the layers of a trial whose outputs were judged against the CPU. Return their key."""
    outcome = next((each for each in answer.search.outcomes if each.record is trial), None)
    is_judged = outcome and outcome.judgement.outputs and not outcome.record.setup.size
    if outcome and is_judged and isinstance(case.source, Version):
        with suppress(Unavailable):
            found = layers_in(answer.search.runner, case, outcome)
            return found.key if found else ""
    return ""


def _anywhere(source: str) -> str:
    """Return `source` as it can be named from another folder."""
    is_folder = source not in ("nuget", "pypi", "system") and os.path.isdir(source)
    return str(Path(source).resolve()) if is_folder else without_secrets(source)


def _system() -> str:
    if platform.system() == "Windows":
        return f"Windows {platform.release()} ({platform.version()})"
    with suppress(OSError):
        return f"Linux ({platform.freedesktop_os_release()['PRETTY_NAME']})"
    return platform.system()
