"""Gives each of several models one verdict."""

from collections.abc import Sequence
from pathlib import Path

from ..._search.options import RunOptions
from ..._trial.log.result import Check
from ..._util.progress import Progress
from ..check import checked
from .members import Member, members_of, open_searches

Checked = list[tuple[Member, Check | None]]


def check_several(paths: Sequence[Path], options: RunOptions, progress: Progress) -> Checked:
    members, found = members_of(paths, options, progress, lone=True), {}
    with open_searches(members, progress, lone=True, out=options.out) as opened:
        for member, search in opened:
            with member.guarded(progress):
                found[member.name] = checked(search)
    return [(member, found.get(member.name)) for member in members]


def exit_code_of(found: Checked) -> int:
    """A bad model goes before one that can't be read, and that before an untestable one."""
    codes = {check.exit_code if check else 2 for _, check in found}
    return next(code for code in (1, 2, 125, 0) if code in codes)
