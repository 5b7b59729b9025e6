"""Chooses the file for the cured model, and writes it."""

import glob
import io
import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from ..._model import weights
from ..._search.cure.draft import Draft, Subject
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


def publish(subject: Subject, draft: Draft, target: Path) -> None:
    """Write the model and its weights. Neither gets its name until both are whole."""
    data = weights.file_beside(target)
    content, has_data = subject.serialised(draft, data.name)
    with ExitStack() as stack:  # It ends in reverse order, so the model gets its name last.
        _write(io.BytesIO(content), target, stack)
        if has_data:
            with (subject.variants.folder / weights.NAME).open("rb") as source:
                _write(source, data, stack)
            files.remove(target)  # An earlier model must never meet the new weights.


def _write(source: BinaryIO, path: Path, stack: ExitStack) -> None:
    for leftover in path.parent.glob(f"{glob.escape(path.name)}.??????.part"):
        files.remove(leftover)
    with stack.enter_context(files.replacing(path)).open("wb") as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        os.fsync(copy.fileno())
