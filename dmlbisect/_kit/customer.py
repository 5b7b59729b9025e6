"""Runs a kit on the customer's machine: checks each model on each GPU, and follows up failures."""

import shutil
import tempfile
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from .._cure.start import model_to_cure, setup_of
from .._env.places import Places
from .._env.sandbox.msvcp import old_system_library
from .._formats.difference import Tolerance
from .._formats.kit import RESULT, ModelFinding
from .._formats.verdict import Verdict
from .._model.model import read_model
from .._search.axes import DEFAULT_AXIS, axis_named
from .._search.exit_codes import exit_code_for
from .._search.members import Member
from .._search.options import RunOptions
from .._search.start import open_testbeds
from .._search.testbed import Testbed
from .._trial.adapter import choose_adapter, distinct
from .._util import DmlBisectError, InputError, Progress, TooManyResets, Version, files
from .._util.stored import read_stored
from .._worker.protocol import Adapter
from .failures import Failure, follow_up
from .installed import application_words
from .manifest import (
    APP,
    CACHE,
    DLLS,
    FORMAT,
    MANIFEST,
    REFERENCE,
    Manifest,
    PackedModel,
    folder_of,
)
from .record import ResultFile

_MOST_RESETS = 3  # for each GPU. Each is followed by a rest, since six in a minute stop Windows.
_AGAIN = "Unpack the zip again."


def check_machine(home: Path, out: Path, check: dict[str, Any], *, quiet: bool) -> int:
    """Return the exit code of `check` for the GPU that the application would take."""
    progress = Progress(click.echo)
    try:
        manifest = read_stored(home / MANIFEST, Manifest, FORMAT, "kit", _AGAIN)
    except (DmlBisectError, OSError) as error:
        click.echo(f"The kit is damaged: {error}")
        return 3
    work = Path(tempfile.gettempdir(), f"dmlbisect-{manifest.digest[:8]}")
    record = ResultFile(manifest, out, check, (home.parent, work.parent), progress)
    code = 3
    try:
        with files.locked(work.with_suffix(".lock"), "this check", progress):
            try:
                files.remove(work)  # A check that was cut off has left it.
                code = _checked(home, work, manifest, record, quiet)
                record.finish(code)
            finally:
                files.remove(work)
    except KeyboardInterrupt:
        code = 130
    except Exception as error:
        # Whatever went wrong is news for the developer, and of no use to the customer.
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = (
            ""
            if isinstance(error, DmlBisectError)
            else f" ({Path(place.filename).name}:{place.lineno})"
        )
        why = record.public(str(error).partition("\n")[0]).rstrip(".")
        with suppress(OSError):
            record.finish(None, f"The check could not be finished: {why}{where}.")
    if code in (3, 125) and old_system_library():
        progress.say(
            "This computer's Visual C++ runtime is too old. Install the newest from Microsoft."
        )
    progress.say(f"\n{record.result.headline}")
    progress.say(f"Please send back this file: {out / RESULT}")
    return code


def _checked(home: Path, work: Path, manifest: Manifest, record: ResultFile, quiet: bool) -> int:
    record.begin("getting ready")
    if words := application_words(home.parent, manifest.library):
        click.echo(words)
        record.update(application=words)
    members = [_member(home, work, manifest, model) for model in manifest.models]
    with open_testbeds(members, _Ticks(click.echo)) as opened:
        beds = {member.name: bed for member, bed in opened}
        if not beds:
            raise InputError(members[0].error)
        first = next(iter(beds.values()))
        first.runner.most_resets = _MOST_RESETS
        record.list_gpus(gpus := _gpus(first, manifest))
        codes, failures = list[int](), list[Failure]()
        for gpu in gpus:
            for model, member in zip(manifest.models, members, strict=True):
                record.begin(f"checking {model.name} on {gpu.name}")
                code, failure = _check(beds.get(model.name), model, member.error, gpu, record)
                codes += [code] if gpu is gpus[0] else []
                failures += filter(None, [failure])
        if failures and not manifest.is_survey:
            follow_up(failures, home, manifest, record, quiet=quiet)
    return next(code for code in (1, 125, 0) if code in codes)


class _Ticks(Progress):
    """Shows that a long step goes on, and none of the words that are meant for a developer."""

    def say(self, text: str) -> None:
        if text.endswith(" s so far)") and self._write:
            self._write(f"  Still working {text[text.rindex('(') :]}")


def _member(home: Path, work: Path, manifest: Manifest, model: PackedModel) -> Member:
    folder, run = folder_of(home, model), work / "runs" / model.name
    shutil.copytree(folder / REFERENCE, run, copy_function=shutil.copyfile)
    dlls = (home / DLLS / manifest.directml / "DirectML.dll",) if manifest.directml else ()
    app = home / APP if manifest.library else None
    options = RunOptions(
        folder / model.file,
        tuple(str(folder / name) for name in model.inputs),
        Places(dlls=dlls, app_dir=app, offline=True, cache=work, packed=home / CACHE),
        axis_named(DEFAULT_AXIS),
        tolerance=Tolerance(*manifest.tolerance) if manifest.tolerance else None,
        timeout=manifest.timeout,
        session_timeout=manifest.session_timeout,
        out=run,
        session=model.session,
        searches=False,
    )
    return Member(model.name, options, options, model=read_model(folder / model.file))


def _gpus(bed: Testbed, manifest: Manifest) -> Sequence[Adapter]:
    """Return each GPU once, with the one that the application would take first."""
    runtime, is_native = Version.parse(bed.home.onnxruntime), manifest.is_native
    own = choose_adapter(bed.adapters, None, runtime, native=is_native)[0]
    with suppress(InputError):  # This machine may not have the one that the developer's has.
        own = choose_adapter(bed.adapters, manifest.adapter, runtime, native=is_native)[0]
    return distinct(bed.adapters, own)


def _check(
    bed: Testbed | None, model: PackedModel, error: str, gpu: Adapter, record: ResultFile
) -> tuple[int, Failure | None]:
    """Record the verdict on one model. Return its exit code, and the failure if it is one."""
    unknown = ModelFinding(model.name, model.sha256, Verdict.UNTESTABLE.value, record.public(error))
    if not bed:
        record.put(gpu, unknown)
        return 125, None
    to_cure, setup = model_to_cure(bed), replace(setup_of(bed), adapter=gpu)
    try:
        attempt = to_cure.attempt(to_cure.unchanged, setup)
    except TooManyResets:
        record.put(gpu, replace(unknown, reason="it was not tried, since the GPU had been reset"))
        return 125, None
    trial = bed.described(attempt.outcome)
    finding = replace(
        unknown,
        verdict=trial.verdict,
        reason=record.public(trial.reason),
        onnxruntime=setup.loaded_release,
        directml=trial.dll_version or "",
        dll_sha256=trial.dll_sha256,
        session=str(setup.own),
    )
    record.put(gpu, finding)
    verdict = attempt.judgement.verdict
    failure = Failure(to_cure, attempt, finding) if verdict.is_failure else None
    return exit_code_for(verdict, None, setup), failure
