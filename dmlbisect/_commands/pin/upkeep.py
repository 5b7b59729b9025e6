"""Checks a pin, and ends one."""

from dataclasses import dataclass
from pathlib import Path

from ..._env.cache.release import describe, is_copy_of
from ..._env.places import Places
from ..._env.workspace import open_workspace
from ..._util import files
from ..._util.progress import Progress
from ..._util.text import command_line
from .make import open_slot
from .pinfile import DEFAULT_NAME, read_pin


@dataclass(frozen=True)
class Status:
    ok: bool
    dll: str
    found: str
    message: str


def check_pin(places: Places, progress: Progress, pin_file: Path | None) -> Status:
    """Against `pin_file`, else the pin file here, else the pin that was made there."""
    with open_workspace(places, progress) as space, open_slot(space) as (target, slot):
        state, pinned, found = slot.state(), slot.pinned(), describe(slot.dll)

        def status(ok: bool, message: str) -> Status:
            return Status(ok, str(slot.dll), found, message)

        if state and pinned and not state.settled and not pin_file:
            again = "A `dmlbisect pin` was cut short here: run it again for its proof and pin file."
            return status(True, f"The pin holds: {slot.dll} is {found}.\n{again}")
        pin_file = pin_file or (DEFAULT_NAME if DEFAULT_NAME.exists() else None)
        if not (wanted := read_pin(pin_file) if pin_file else state and state.pins[-1]):
            return status(
                False, f"Nothing is pinned: {slot.dll} is {found}, and no pin file is here."
            )
        if is_copy_of(slot.dll, wanted.directml):
            proof, runtime = (pinned or wanted).proof, str(target.onnxruntime)
            stale = proof and target.exact and proof.onnxruntime != runtime
            note = (
                f"\nIts proof is for onnxruntime {proof.onnxruntime}, not {runtime}."
                if proof and stale
                else ""
            )
            return status(True, f"The pin holds: {slot.dll} is {found}.{note}")
        why = ""
        if state and not slot.original_fits(state):
            why = " onnxruntime was replaced since the pin."
        elif state and state.original and files.holds(slot.dll, state.original):
            why = " That is the original, as after installing the wheel again."
        version = wanted.directml.version
        which = ["--from", str(pin_file)] if pin_file else [version]
        return status(
            False,
            f"The pin does not hold: {pin_file or 'it'} asks for DirectML {version}, "
            f"and at {slot.dll} there is {found}.{why}\n"
            f"Next: {command_line(['dmlbisect', 'pin', *which, *places.own_setup()])}",
        )


def unpin(places: Places, progress: Progress) -> Status:
    """`ok` says whether the original is back."""
    with open_workspace(places, progress) as space, open_slot(space) as (_, slot):
        state, still_pinned = slot.state(), slot.pinned()
        restored = slot.unpin()
        now = f"At {slot.dll} there is {describe(slot.dll)}."
        if state is None:
            lines = [f"Nothing is pinned. {now}"]
        elif restored:
            lines = [f"Unpinned, and all is as before the pin. {now}"]
        else:
            lines = [f"Unpinned. onnxruntime has changed, so the old DLL was not put back. {now}"]
            if still_pinned:
                lines.append("That is the pinned one. If onnxruntime ships another, reinstall it.")
        if slot.set_aside:
            lines.append(f"Something else had replaced the DLL. It is kept as {slot.set_aside}.")
        if state and DEFAULT_NAME.exists():
            lines.append(f"Remove {DEFAULT_NAME} too, if the pin is to end everywhere.")
        return Status(restored, str(slot.dll), describe(slot.dll), "\n".join(lines))
