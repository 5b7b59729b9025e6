"""Finds the models in a folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from .._util import InputError
from .genai import CONFIG, genai_in


def models_in(
    path: Path,
    unreadable: Callable[[str, str], object],
    also_left_out: Callable[[Path], bool] = lambda folder: False,
) -> Iterator[Path]:
    """Yield a file itself, or the .onnx files under a folder.

    Hidden folders and Python environments are left out, since onnx alone brings a thousand models.
    In a folder of onnxruntime-genai, only those count that its configuration names.
    `unreadable` is given the name of each folder that can't be listed, and the reason.
    """

    def note(error: OSError) -> None:
        why = f"{error.filename} can't be read: {error.strerror}. Check permissions."
        unreadable(str(error.filename), why)

    def is_left_out(folder: Path) -> bool:
        foreign = folder.name.startswith(".") or folder.name in ("site-packages", "node_modules")
        return foreign or also_left_out(folder)

    if not os.path.isdir(path):
        yield path
        return
    for folder, inner, names in os.walk(path, onerror=note):
        inner[:] = sorted(name for name in inner if not is_left_out(Path(folder, name)))
        own = [Path(folder, name) for name in sorted(names) if name.lower().endswith(".onnx")]
        try:
            yield from (genai.models if (genai := genai_in(Path(folder))) else None) or own
        except InputError as error:
            unreadable(str(Path(folder, CONFIG)), " ".join(str(error).splitlines()))
