"""Chooses the file for the cured model, and writes it."""

import glob
import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from ..._model import weights
from ..._util import files
from ..._util.errors import InputError
from ..._util.paths import usable


def target_for(model: Path, asked: Path | None, precious: Iterable[Path]) -> Path:
    """Return the path to write, unless that would put one of the `precious` files at risk."""
    target = usable((asked or model.with_name(f"{model.stem}.dml.onnx")).absolute(), room=20)
    if target.is_dir():
        raise InputError(f"--output {target} is a folder.\nGive the path of an .onnx file.")
    written = [path for path in (target, weights.file_beside(target)) if path.exists()]
    for path in filter(Path.exists, precious):
        if any(map(path.samefile, written)):
            raise InputError(f"`fix` never overwrites {path}.\nName another file with --output.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Nothing can be written in {folder}.\nName another file with --output.")
    return target


def publish(staged: Path, target: Path) -> None:
    """Copy the model and its weights. Neither gets its name until both are whole."""
    pairs = [(staged, target)]
    if weights.file_beside(staged).exists():
        pairs.append((weights.file_beside(staged), weights.file_beside(target)))
    with ExitStack() as stack:  # It ends in reverse order, so the model gets its name last.
        for source, path in pairs:
            for leftover in path.parent.glob(f"{glob.escape(path.name)}.??????.part"):
                files.remove(leftover)
            partial = stack.enter_context(files.replacing(path))
            with source.open("rb") as original, partial.open("wb") as copy:
                shutil.copyfileobj(original, copy)
                copy.flush()
                os.fsync(copy.fileno())
        if pairs[1:]:
            files.remove(target)  # An earlier model must never meet the new weights.
