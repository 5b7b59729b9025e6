"""Makes a pin."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..._application.capture.capture import UserProgram
from ..._env import history
from ..._env.cache.dlls import RANGED, licence_beside
from ..._env.cache.release import release_of
from ..._env.obtain import obtain, places_for
from ..._env.places import Places
from ..._env.providers import how_to_move
from ..._env.sandbox.installed import Installed, find_installed
from ..._env.uv import WHEEL
from ..._env.workspace import Workspace, open_workspace
from ..._formats.pinfile import DEFAULT_NAME, Pin, Proof, read_pin, write_pin
from ..._judge.make_case import reopen_case
from ..._trial.case import TestCase
from ..._trial.pool import Python
from ..._trial.runner import Runner
from ..._util import InputError, NoAnswer, Progress, Version, files
from ..._util.text import command_line
from .choice import Choice, choose
from .in_program import prove_in
from .last import remember
from .proof import good_wheel, prove, python_and_gpu
from .recipes import recipes
from .slot import Slot
from .target import require_fit, slot_of


@dataclass(frozen=True)
class Pinned:
    version: str
    sha256: str
    dll: str
    why: str
    pin_file: str
    proof: Proof | None
    notes: list[str]
    recipes: dict[str, str]
    language: str | None


@contextmanager
def open_slot(space: Workspace) -> Iterator[tuple[Installed, Slot]]:
    target = find_installed(space.places.python, space.places.app_dir, space.scratch)
    if target is None:
        raise InputError(
            f"No environment with {WHEEL} was found.\n"
            "Name its Python with --python, or an application's folder with --dir."
        )
    lock = space.cache.home / "pins" / f"{files.text_digest(target.place.parent.resolve())}.lock"
    with files.locked(lock, str(target.place), space.progress):
        yield target, slot_of(target)


def pin(
    what: str | None,
    places: Places,
    progress: Progress,
    *,
    pin_file: Path | None,
    out: Path | None,
    adapter: str | None,
    with_proof: bool,
    program: UserProgram | None = None,
) -> Pinned:
    if program and (adapter or not with_proof):
        raise InputError(
            "The program is the proof, on its own GPU.\nLeave out --no-proof and --adapter."
        )
    if program and not (places.python or places.app_dir):
        places = replace(places, python=program.python, app_dir=program.folder)
    choice = choose(what, pin_file, progress)
    # A committed file that is being followed is left as it is.
    out = out or (None if pin_file else DEFAULT_NAME)
    if out and out.exists():
        _require_pin_file(out)
    with (
        open_workspace(places_for(choice.sources, places), progress) as space,
        open_slot(space) as (target, slot),
    ):
        require_fit(target, choice.version)
        proving = with_proof and target.python is not None and not program
        cases = _cases_of(choice, needed=proving) if with_proof else []
        if not (proving or program):
            _require_not_known_bad(choice, target)
            if with_proof and not pin_file:
                _require_driven(choice, target)
        theirs = [Path(run.answer().result.recommended_dll or "") for run in choice.runs]
        dll = obtain(space, choice.version, choice.release, *theirs, whole=True)
        runner = Runner(space)
        python, gpu = (
            python_and_gpu(space, runner, target, cases, adapter) if proving else (None, None)
        )
        made = Pin(release_of(dll, space.store))
        licence = licence_beside(dll.path)
        with slot.pinning(made, dll.path, licence):
            proof = prove_in(program, space, dll) if program else None
            if python and gpu:
                proof = prove(space, runner, python, gpu, dll, cases)
            if isinstance(proof, str):
                raise _not_proven(choice, target, f"{proof}. The pin was rolled back")
            made = replace(made, proof=proof)
            if out:
                write_pin(out, made)
        slot.settle(made)
        remember(places, Path(file := str(out or pin_file)))
        in_python = cases and not target.is_native
        wheel = good_wheel(space, runner, cases, target, adapter) if in_python else None
        return Pinned(
            version=str(choice.version),
            sha256=dll.sha256,
            dll=str(slot.dll),
            why=choice.why,
            pin_file=file,
            proof=made.proof,
            notes=list(_notes(target, slot, python, made, bool(licence), bool(wheel))),
            recipes=recipes(
                str(choice.version), command_line(["dmlbisect", "pin", "--from", file]), wheel
            ),
            language=target.language,
        )


def _require_pin_file(out: Path) -> None:
    try:
        read_pin(out)
    except InputError:
        raise InputError(
            f"{out} exists, and is no pin file that this dmlbisect reads.\n"
            "Remove it, or name another file with --out."
        ) from None


def _cases_of(choice: Choice, *, needed: bool) -> list[TestCase]:
    try:
        return [reopen_case(run) for run in choice.runs if not run.answer().asked.command]
    except InputError as error:
        if not needed:
            return []
        raise InputError(
            f"{error} Or pin without running the model: dmlbisect pin {choice.version}"
        ) from None


def _require_not_known_bad(choice: Choice, target: Installed) -> None:
    """Refuse a pin without proof if the run showed the DLL bad under this runtime."""
    if not target.onnxruntime:
        return
    series = history.series_of(target.onnxruntime)
    for trial in (trial for run in choice.runs for trial in run.answer().result.trials):
        same = trial.onnxruntime and history.series_of(Version.parse(trial.onnxruntime)) == series
        if same and trial.value == str(choice.version) and trial.verdict in ("wrong", "error"):
            raise _not_proven(choice, target, f"in the run it {trial.reason}. Nothing was changed")


def _require_driven(choice: Choice, target: Installed) -> None:
    """Refuse a DLL on which this runtime raises for most models, unless the run showed it good."""
    if not (target.onnxruntime and history.puts_constants_in(target.onnxruntime, choice.version)):
        return
    shown = Version.find(choice.onnxruntime or "")
    if not (shown and history.series_of(shown) == history.series_of(target.onnxruntime)):
        raise NoAnswer(
            f"onnxruntime {target.onnxruntime} ({target.where}) can't drive DirectML "
            f"{choice.version} for most models: it needs {history.FIRST_WITH_CONSTANTS} or later. "
            "Nothing was changed.\nTo prove this DLL in your program, add -- and the words that "
            "start it. To pin it all the same, give --no-proof."
        )


def _not_proven(choice: Choice, target: Installed, what: str) -> NoAnswer:
    advice = "Run `dmlbisect run` with the same --python or --dir to find a release that is good."
    runtime = Version.find(choice.onnxruntime or "")
    if runtime and target.onnxruntime and runtime.numbers[:2] != target.onnxruntime.numbers[:2]:
        how = how_to_move(runtime, native=target.is_native)
        advice = f"It was good with onnxruntime {runtime}, so move to that. {how}"
    return NoAnswer(
        f"DirectML {choice.version} is not shown good with onnxruntime {target.onnxruntime} "
        f"({target.where}): {what}.\n{advice}"
    )


def _notes(
    target: Installed, slot: Slot, python: Python | None, made: Pin, licence: bool, wheel: bool
) -> Iterator[str]:
    if not made.proof:
        yield (
            "Nothing was run, so there is no proof that this DLL loads. For a proof, add -- and "
            "the words that start your program."
        )
    if target.passed_over:
        yield target.why_passed_over
    if python and python.isolated:
        yield "That Python can't run on this host, so the proof used the host's, on its packages."
    if made.directml.check == RANGED:
        yield "Only the DLL's CRC was checked. Without --offline, pin checks its package's hash."
    if slot.set_aside:
        yield f"Something else had replaced the DLL. That file is kept as {slot.set_aside}."
    if licence:
        yield f"Ship {slot.licence.name}, which is beside the DLL, with it."
    else:
        yield "This source has no licence file for the DLL. NuGet's package (--source nuget) has."
    if not (wheel or target.is_native):
        yield "No pip line is given, since no wheel has passed a trial with your model."
    yield "Programs that are running keep the old DLL until they start again."
