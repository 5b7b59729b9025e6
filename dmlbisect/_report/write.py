"""Writes report.md, report.html and report.zip."""

import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._trial.log.folder import RunFolder
from .._util import InputError, files
from . import attachments as case
from .html import page
from .issue import markdown
from .issue.explanation import small_files
from .issue.form import issue_of
from .issue.steps import Sharing
from .run import ReportedRun, runs_of

Put = Callable[[Path, bytes], None]
LARGEST_ZIP = 24_900_000  # GitHub takes attachments of 25 MB


@dataclass(frozen=True)
class Written:
    markdown: str
    html: str
    zip: str
    contents: list[str]  # the names in the zip
    includes_model: bool
    includes_values: bool
    link: str
    choices: dict[str, str]  # for the form's dropdowns, which a link may not fill
    sounds: list[str]  # the WAV files of an output that is sound


class _TooLarge(Exception):
    pass


def write_reports(
    folders: Sequence[RunFolder], out: Path, *, include_model: bool, put: Put = files.write
) -> Written:
    """A folder that is no run's may hold files of the user's, and needs a careful `put`."""
    runs = runs_of(folders)
    if include_model and runs[0].answer.asked.command:
        raise InputError("That run tried a command, and has no model.\nLeave --include-model out.")
    sharing = Sharing.ALL if include_model else Sharing.NOTHING
    try:
        archive = _zip(runs, sharing)
    except _TooLarge:
        archive = _zip(runs, sharing := Sharing.VALUES)
    issue = issue_of(runs, sharing)
    link = markdown.link(issue)
    contents = {
        "report.md": markdown.render(issue).encode(),
        "report.html": page.render(runs, issue, link, with_values=True).encode(),
        "report.zip": archive,
        **runs[0].sounds,
    }
    for name, content in contents.items():
        put(out / name, content)
    return Written(
        markdown=str(out / "report.md"),
        html=str(out / "report.html"),
        zip=str(out / "report.zip"),
        contents=zipfile.ZipFile(io.BytesIO(archive)).namelist(),
        includes_model=sharing is Sharing.ALL,
        includes_values=include_model,
        link=link,
        choices={f.label: markdown.text_of(f) for f in issue.fields if f.dropdown},
        sounds=[str(out / name) for name in runs[0].sounds],
    )


def _zip(runs: Sequence[ReportedRun], sharing: Sharing) -> bytes:
    issue, lead = issue_of(runs, sharing), runs[0]
    html = page.render(
        runs, issue, markdown.link(issue), with_values=sharing is not Sharing.NOTHING
    )
    small = small_files(lead, with_user_data=sharing is not Sharing.NOTHING)
    members: list[case.Member] = [
        ("report.md", markdown.render(issue).encode()),
        ("report.html", html.encode()),
        ("result.json", lead.result.to_json().encode()),
        *([] if lead.answer.asked.command else [("repro.py", case.script(lead, small))]),
        *((path.name, path) for path in small),
        *(() if sharing is Sharing.NOTHING else lead.sounds.items()),
    ]
    for run in runs[1:]:
        name = f"result-{run.label.lower().replace(' ', '-')}.json"
        members.append((name, run.result.to_json().encode()))
    if sharing is not Sharing.ALL:
        return _pack(members, None)
    return _pack([*members, *case.private_members(lead, 40 * LARGEST_ZIP)], LARGEST_ZIP)


def _pack(members: Iterable[case.Member], limit: int | None) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members:
            info = zipfile.ZipInfo(name)
            info.compress_type, info.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
            source = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
            with source, archive.open(info, "w", force_zip64=isinstance(content, Path)) as target:
                while piece := source.read(1 << 20):
                    target.write(piece)
                    if limit and buffer.tell() > limit:
                        raise _TooLarge
    if limit and buffer.tell() > limit:
        raise _TooLarge
    return buffer.getvalue()
