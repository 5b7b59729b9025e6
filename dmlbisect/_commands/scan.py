"""The `scan` command, which reads graphs and runs nothing."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from .._faults.catalogue import faults_of
from .._faults.foresee import faults_in_file
from .._faults.releases import releases_for
from .._formats.scan import KnownMatch, ScanResult, Unread
from .._model.folders import models_in
from .._model.genai import shares_buffers
from .._util import InputError, Version, counted
from .._util.text import command_line, flag_words


def scan(paths: Sequence[Path], dml: str | None = None, ort: str | None = None) -> ScanResult:
    _require_version("--dml", dml, Version.find)
    _require_version("--ort", ort, Version.of_wheel)
    directml, runtime = releases_for(Version.find(dml or ""), ort)
    findings, scanned, unread, shared = list[KnownMatch](), list[str](), list[Unread](), set[str]()

    def note(name: str, why: str) -> None:
        unread.append(Unread(model=name, why=why))

    for file in dict.fromkeys(each for path in paths for each in models_in(path, note)):
        try:
            shared |= {str(file)} if shares_buffers(file, [*paths]) else set()
            findings += faults_in_file(
                file, faults_of(directml, runtime, shared=str(file) in shared)
            )
            scanned.append(str(file))
        except InputError as error:
            if list(paths) == [file]:
                raise
            note(str(file), " ".join(str(error).splitlines()))
    if not (scanned or unread):
        raise InputError(
            f"There is no .onnx file in {', '.join(map(str, paths)) or 'an empty list'}.\n"
            "Name a model, or a folder that holds one."
        )
    flags = flag_words((("--dml", dml), ("--ort", ort)))
    return ScanResult(
        findings=tuple(findings),
        scanned=tuple(scanned),
        unreadable=tuple(unread),
        directml=str(directml),
        onnxruntime=str(runtime),
        headline=_headline(findings, scanned, f"DirectML {directml} with onnxruntime {runtime}"),
        next_commands=tuple(_next_command(m, findings, flags, m in shared) for m in scanned),
    )


def _require_version(flag: str, text: str | None, read: Callable[[str], Version | None]) -> None:
    if text is not None and not read(text):
        raise InputError(f"{flag} {text!r} is not a version.\nWrite it like 1.15.4.")


def _headline(findings: Sequence[KnownMatch], scanned: Sequence[str], setup: str) -> str:
    sure = {each.model for each in findings if each.certain}
    if not scanned:
        return "No model could be read."
    if sure:
        whose = f"{len(sure)} of {len(scanned)} models" if scanned[1:] else "The model"
        return f"{whose} will meet a known fault on {setup}."
    found = "No known fault is certain" if findings else "No known fault was found"
    return (
        f"{found} in {counted(len(scanned), 'model')} on {setup}. That is no proof: a scan knows "
        "only the catalogue, and `dmlbisect check` measures."
    )


def _next_command(
    model: str, findings: Sequence[KnownMatch], flags: Sequence[str], in_genai: bool
) -> str:
    curable = any(each.certain and each.fixable for each in findings if each.model == model)
    name = str(Path(model).parent) if in_genai else model
    name = os.path.join(".", name) if name.startswith("-") else name
    return command_line(["dmlbisect", "fix" if curable else "check", name, *flags])
