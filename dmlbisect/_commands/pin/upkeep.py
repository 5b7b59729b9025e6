"""Checks whether a pin still holds, and undoes a pin."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..._env.cache.release import describe, is_copy_of
from ..._env.places import Places
from ..._env.workspace import open_workspace
from ..._formats.pinfile import DEFAULT_NAME, read_pin
from ..._util import Progress, files
from ..._util.text import command_line
from .last import as_last_pinned
from .make import open_slot
from .target import slot_of


@dataclass(frozen=True)
class Status:
    ok: bool
    dll: str
    found: str
    message: str


def check_pin(places: Places, progress: Progress, pin_file: Path | None) -> Status:
    """Check the DLL against `pin_file`, else the default pin file, else the pin saved beside it."""
    places = as_last_pinned(places, pin_file)
    with open_workspace(places, progress) as space, open_slot(space) as (target, slot):
        state, pinned, found = slot.state(), slot.pinned(), describe(slot.dll)

        def status(ok: bool, message: str) -> Status:
            return Status(ok, str(slot.dll), found, message)

        if state and pinned and not state.settled and not pin_file:
            again = "`dmlbisect pin` was interrupted. Run it again for the proof and the pin file."
            return status(True, f"The pin holds: {slot.dll} is {found}.\n{again}")
        pin_file = pin_file or (DEFAULT_NAME if DEFAULT_NAME.exists() else None)
        if not (wanted := read_pin(pin_file) if pin_file else state and state.pins[-1]):
            message = f"Nothing is pinned: {slot.dll} is {found}, and no pin file is here."
            return status(False, message)
        if is_copy_of(slot.dll, wanted.directml):
            proof, runtime = (pinned or wanted).proof, str(target.onnxruntime)
            note = ""
            if proof and target.exact and proof.onnxruntime != runtime:
                note = f"\nThe pin was tested with onnxruntime {proof.onnxruntime}, not {runtime}."
            return status(True, f"The pin holds: {slot.dll} is {found}.{note}")
        why = ""
        if state and not slot.original_fits(state):
            why = " onnxruntime has been replaced since the pin was made."
        elif state and state.original and files.holds(slot.dll, state.original):
            why = " That is the original DLL. Installing the wheel again puts it back."
        version = wanted.directml.version
        which = ["--from", str(pin_file)] if pin_file else [version]
        return status(
            False,
            f"The pin does not hold: {pin_file or 'it'} asks for DirectML {version}, "
            f"and at {slot.dll} there is {found}.{why}\n"
            f"Next: {command_line(['dmlbisect', 'pin', *which, *places.own_setup()])}",
        )


def unpin(places: Places, progress: Progress) -> Status:
    """Undo the pin. The status is `ok` if the original DLL was put back."""
    places = as_last_pinned(places, None)
    with open_workspace(places, progress) as space, open_slot(space) as (target, slot):
        if target.passed_over and not slot.state():  # An earlier release made its pin there.
            other = slot_of(replace(target, place=target.passed_over))
            slot = other if other.state() else slot
        state, still_pinned = slot.state(), slot.pinned()
        restored = slot.unpin()
        now = f"At {slot.dll} there is {describe(slot.dll)}."
        if state is None:
            lines = [f"Nothing is pinned. {now}"]
        elif restored:
            lines = [f"Unpinned. The folder is as it was before the pin. {now}"]
        else:
            lines = [f"Unpinned. onnxruntime has changed, so the old DLL was not put back. {now}"]
            if still_pinned:
                lines.append("The pinned DLL remains. Reinstall onnxruntime to get its own DLL.")
        if slot.set_aside:
            lines.append(f"Something else had replaced the DLL. That file is now {slot.set_aside}.")
        if state and DEFAULT_NAME.exists():
            lines.append(f"Remove {DEFAULT_NAME} too, if other machines should not use the pin.")
        return Status(restored, str(slot.dll), describe(slot.dll), "\n".join(lines))
