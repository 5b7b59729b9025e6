"""Cures each of several models."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..._search.options import RunOptions
from ..._trial.log import several
from ..._trial.log.cure import FixResult
from ..._trial.log.folder import MODELS, RunFolder
from ..._util.errors import InputError
from ..._util.progress import Progress
from ..fix.fix import FixOptions, fix
from .members import Member, members_of

Fixed = list[tuple[Member, FixResult | None]]


def fix_several(
    paths: Sequence[Path], options: RunOptions, asked: FixOptions, progress: Progress
) -> Fixed:
    """`paths` are models and folders of them, or runs. Each model has the whole budget."""
    if problem := asked.problem(replace(options, model=paths[0])):
        raise InputError(problem)
    if (output := asked.output) and (output.is_file() or output.suffix.lower() == ".onnx"):
        raise InputError(f"--output {output} is one file.\nFor several models, give a folder.")
    runs = [path for path in paths if several.is_several(path) or RunFolder.is_at(path)]
    if runs and len(paths) > 1:
        raise InputError(f"{runs[0]} is a run folder.\nGive it alone.")
    listed = _of_run(runs[0], options) if runs else []
    members = [member for member, _ in listed] or members_of(paths, options, progress, lone=True)
    originals, found = {member.name: path for member, path in listed}, Fixed()
    for number, member in enumerate(members, 1):
        original, result = originals.get(member.name, member.path), None
        if not member.error:
            progress.say(f"[{number}/{len(members)}] {original}")
            own = replace(asked, output=output and output / f"{member.name}.dml.onnx")
            out = options.out and options.out / member.name
            with member.guarded(progress):
                result = fix(replace(member.options, out=out), own, progress, captured=False)
        found.append((replace(member, options=replace(member.options, model=original)), result))
    return found


def _of_run(run: Path, options: RunOptions) -> list[tuple[Member, Path]]:
    """Return each model of the run as its run folder, with the path that the user gave."""
    return [
        (Member(e.name, replace(options, model=run / MODELS / e.name), e.error), Path(e.model))
        for e in several.read_several(run).entries
    ]
