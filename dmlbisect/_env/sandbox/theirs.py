"""Make private copies of the user's packages and application, to swap the DLL in them."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._util import files
from ..pe import machine_of

# In a Python package these are hard-linked. An application may write to any file of its own.
_BINARIES = {".dll", ".exe", ".pyd", ".node", ".pdb", ".lib"}


@dataclass(frozen=True)
class PrivateCopy:
    original: Path
    folder: Path
    slots: tuple[Path, ...]  # where a DirectML.dll belongs

    @classmethod
    def of(
        cls, original: Path, folder: Path, skip: Sequence[Path], *, application: bool
    ) -> "PrivateCopy":
        """Copy `original` to `folder`, leaving out .git and the subfolders in `skip`."""

        def copy(source: str, target: str) -> None:
            link = not application and Path(source).suffix.lower() in _BINARIES
            (files.link_or_copy if link else shutil.copy2)(source, target)

        def left_out(parent: str, names: list[str]) -> list[str]:
            return [name for name in names if name == ".git" or Path(parent, name) in skip]

        shutil.copytree(
            original, folder, copy_function=copy, ignore=left_out, ignore_dangling_symlinks=True
        )
        slots = [file for file in folder.rglob("*") if file.name.lower() == "directml.dll"]
        slots = [slot for slot in slots if machine_of(slot) in ("x64", None)]
        if application and folder not in [slot.parent for slot in slots]:
            slots.append(folder / "DirectML.dll")  # Windows looks beside the exe first.
        return cls(original, folder, tuple(slots))

    def swap(self, dll: Path) -> None:
        for slot in self.slots:
            self.put(dll, slot)

    @staticmethod
    def put(source: Path, target: Path) -> None:
        """Replace a file by a rename, since it may be a hard link to the user's own."""
        with files.replacing(target) as partial:
            shutil.copyfile(source, partial)

    def twin_of(self, path: Path) -> Path:
        inside = path.is_relative_to(self.original)
        return self.folder / path.relative_to(self.original) if inside else path
