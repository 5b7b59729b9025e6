"""Chooses the file for the cured model, and writes it."""

import io
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from ..._cure.draft import Attempt, Draft, ModelToCure
from ..._env.cache.overwrite import write_together
from ..._formats.difference import Zone
from ..._judge.sound import HOW
from ..._model import weights
from ..._report.sounds import sounds_of
from ..._util import InputError, files, listed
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


def publish(to_cure: ModelToCure, draft: Draft, target: Path) -> list[str]:
    """Write the model and its weights, and return a note on each file that had to make way."""
    source, cache = to_cure.variants.folder / weights.NAME, to_cure.space.cache
    data = _file_for_weights(target, source)
    content, has_data = to_cure.serialised(draft, data.name)
    with ExitStack() as stack:
        sources: dict[Path, BinaryIO] = {target: io.BytesIO(content)}
        if has_data:
            sources[data] = stack.enter_context(source.open("rb"))
        return write_together(sources, cache, to_cure.space.progress)


def _file_for_weights(target: Path, source: Path) -> Path:
    """Another model may read a file of the usual name, so one with other contents is left alone."""
    if not (usual := weights.file_beside(target)).exists():
        return usual
    digest = files.digest(source)
    return usual if files.holds(usual, digest) else usual.with_suffix(f".{digest[:12]}.data")


def publish_sounds(to_cure: ModelToCure, last: Attempt, target: Path) -> list[str]:
    """Write both sides of a sound that is not plainly the CPU's, and return the notes on that."""
    case, differences = to_cure.case, last.judgement.differences.values()
    if last.other_size or all(d.zone is Zone.WITHIN and not d.cuts for d in differences):
        return []
    sounds = sounds_of(case.folder, case.reference.record, last.outcome.record, target.stem)
    if not (sources := {target.with_name(n): io.BytesIO(each) for n, each in sounds.items()}):
        return []
    space = to_cure.space
    kept = write_together(sources, space.cache, space.progress)
    return [f"To hear both sides, play {listed(sources)}. {HOW}", *kept]
