"""Runs a kit on the customer's machine: checks each model on each GPU, and follows up failures."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from .._cure.start import model_to_cure, setup_of
from .._env.places import Places
from .._formats.difference import Tolerance
from .._formats.kit import ModelFinding
from .._formats.verdict import Verdict
from .._model.model import read_model
from .._search.axes import DEFAULT_AXIS, axis_named
from .._search.exit_codes import exit_code_for
from .._search.foreseen import faults_matching
from .._search.members import Member
from .._search.options import RunOptions
from .._search.start import open_testbeds
from .._search.testbed import Testbed
from .._trial.adapter import choose_adapter, distinct
from .._trial.installations import oldest_dll
from .._util import InputError, Progress, TooManyResets, Version
from .._worker.protocol import Adapter
from .failures import Failure, follow_up
from .installed import application_words
from .layout import APP, CACHE, DLLS, MODELS, REFERENCE, in_application
from .manifest import Manifest, PackedModel, folder_of
from .record import ResultFile

_NOT_SOUGHT = (
    "A fault was found, and no setting helps. Without --quiet, the check looks for a cured model."
)
_MOST_RESETS = 3  # for each GPU. Each is followed by a rest, since six in a minute stop Windows.


def check_machine(
    home: Path, work: Path, manifest: Manifest, record: ResultFile, *, quiet: bool
) -> None:
    """End the record with the exit code of `check` for the GPU that the application would take."""
    if words := application_words(home.parent, manifest.library):
        click.echo(words)
        record.update(application=words)
    members = [_member(home, work, manifest, model) for model in manifest.models]
    record.rests_on(part for member in members if member.model for part in member.model.parts[1:])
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
                code, failure = _check(beds.get(model.name), model, member, gpu, record)
                codes += [code] if gpu is gpus[0] else []
                failures += filter(None, [failure])
        if failures and not manifest.is_survey:
            follow_up(failures, home, manifest, record, quiet=quiet)
    code = next(code for code in (1, 125, 0) if code in codes)
    is_left = quiet and not all(failure.has_remedy for failure in failures)
    record.finish(code, _NOT_SOUGHT if is_left else "")


class _Ticks(Progress):
    """Shows that a long step goes on, and none of the words that are meant for a developer."""

    def say(self, text: str) -> None:
        if text.endswith(" s so far)") and self._write:
            self._write(f"  Still working {text[text.rindex('(') :]}")


def _member(home: Path, work: Path, manifest: Manifest, model: PackedModel) -> Member:
    folder, run = folder_of(home, model), work / "runs" / model.name
    shutil.copytree(folder / REFERENCE, run, copy_function=shutil.copyfile)
    file = folder / model.file if model.file else _of_application(home, model.source)
    options = RunOptions(
        file,
        tuple(str(folder / name) for name in model.inputs),
        _places(home, work, manifest),
        axis_named(DEFAULT_AXIS),
        tolerance=Tolerance(*manifest.tolerance) if manifest.tolerance else None,
        timeout=manifest.timeout,
        session_timeout=manifest.session_timeout,
        out=run,
        session=model.session,
        searches=False,
    )
    return Member(model.name, options, options, model=read_model(file))


def _places(home: Path, work: Path, manifest: Manifest) -> Places:
    places = Places(offline=True, cache=work, packed=home / CACHE)
    own_dll = in_application(home, manifest.loaded_dll) if manifest.is_inside else None
    if manifest.is_inside and manifest.library:
        library = _of_application(home, manifest.library)
        folder = library.parents[len(Path(manifest.library).parts) - 1]
        return replace(places, app_dir=folder, cpu_library=library, loaded_dll=own_dll)
    dll = own_dll or (
        home / DLLS / manifest.directml / "DirectML.dll" if manifest.directml else None
    )
    app = home / APP if manifest.library else None
    return replace(places, dlls=(dll,) if dll else (), app_dir=app)


def _of_application(home: Path, name: str | None) -> Path:
    if not (file := in_application(home, name)):
        raise InputError(f"the application's {name or 'model'} is not in the folder around the kit")
    return file


def _gpus(bed: Testbed, manifest: Manifest) -> Sequence[Adapter]:
    """Return each GPU once, with the one that the application would take first."""
    runtime, is_native = Version.parse(bed.home.onnxruntime), manifest.is_native
    own = choose_adapter(bed.adapters, None, runtime, native=is_native)[0]
    with suppress(InputError):  # This machine may not have the one that the developer's has.
        own = choose_adapter(bed.adapters, manifest.adapter, runtime, native=is_native)[0]
    return [own] if own.software else distinct(bed.adapters, own)


def _check(
    bed: Testbed | None, model: PackedModel, member: Member, gpu: Adapter, record: ResultFile
) -> tuple[int, Failure | None]:
    """Record the verdict on one model. Return its exit code, and the failure if it is one."""
    assert member.model
    sha256 = model.sha256 if model.file else member.model.sha256
    unknown = ModelFinding(model.name, sha256, Verdict.UNTESTABLE.value, member.error)
    if not bed:
        record.put(gpu, unknown)
        return 125, None
    to_cure = replace(model_to_cure(bed), abilities=model.abilities)
    setup = replace(setup_of(bed), adapter=gpu)
    try:
        attempt = to_cure.attempt(to_cure.unchanged, setup)
    except TooManyResets:
        record.put(gpu, replace(unknown, reason="it was not tried, since the GPU had been reset"))
        return 125, None
    trial, verdict = bed.described(attempt.outcome), attempt.judgement.verdict
    # The application gets an error from such a DLL, and one that the kit carries may help.
    is_too_old = Version.parse(str(setup.directml)) < oldest_dll(setup)
    verdict = Verdict.ERROR if is_too_old else verdict
    known = faults_matching(bed.runner, bed.model_case, attempt.outcome)
    finding = replace(
        unknown,
        verdict=verdict.value,
        reason=trial.reason,
        onnxruntime=setup.loaded_release,
        directml=trial.dll_version or str(setup.directml),
        dll_sha256=trial.dll_sha256,
        session=str(setup.own),
        known=tuple(fault.id for fault in known),
    )
    record.put(gpu, finding)
    cured = model.cured if sha256 == model.sha256 else None  # That of an older model is no cure.
    carried = f"{MODELS}/{model.name}/{cured}" if cured else None
    failure = Failure(bed, to_cure, attempt, finding, carried) if verdict.is_failure else None
    return exit_code_for(verdict, None, setup), failure
