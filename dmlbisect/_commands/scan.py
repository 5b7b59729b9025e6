"""The `scan` command, which reads graphs and runs nothing."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from onnx import ModelProto

from .._faults.catalogue import faults_of
from .._faults.foresee import faults_in, graph_to_scan, refusing_corrupt, sizes_at
from .._faults.left_on_cpu import as_listed, left_on_cpu
from .._faults.releases import releases_for
from .._formats.scan import KnownMatch, OnCpu, ScanResult, Unread
from .._model.folders import models_in
from .._model.genai import shares_buffers
from .._model.inputs.shapes import parse_shapes, sizes_in, specs_about, whole_shape
from .._model.model import inputs_of
from .._util import InputError, Version, counted
from .._util.text import command_line, flag_words


def scan(
    paths: Sequence[Path],
    dml: str | None = None,
    ort: str | None = None,
    shapes: Sequence[str] = (),
) -> ScanResult:
    _require_version("--dml", dml, Version.find)
    _require_version("--ort", ort, Version.of_wheel)
    directml, runtime = releases_for(Version.find(dml or ""), ort)
    findings, on_cpu, unread = list[KnownMatch](), list[OnCpu](), list[Unread]()
    commands, unused = dict[str, str](), {*shapes}
    flags = flag_words((("--dml", dml), ("--ort", ort)))

    def note(name: str, why: str) -> None:
        unread.append(Unread(model=name, why=why))

    for file in dict.fromkeys(each for path in paths for each in models_in(path, note)):
        is_alone = list(paths) == [file]
        try:
            shared = shares_buffers(file, [*paths])
            with refusing_corrupt(file):
                model = graph_to_scan(file, {})
                own = [*shapes] if is_alone else specs_about(shapes, inputs_of(model))
                observed = sizes_at(model, _input_shapes(model, own)) if own else None
                faults = faults_of(directml, runtime, shared=shared)
                found = faults_in(model, faults, str(file), observed)
                left = as_listed(left_on_cpu(model, runtime), str(file))
        except InputError as error:
            if is_alone:
                raise
            note(str(file), " ".join(str(error).splitlines()))
            continue
        findings, on_cpu, unused = findings + found, on_cpu + left, unused - {*own}
        curable = any(f.certain and f.fixable for f in found) or any(f.fixable for f in left)
        commands[str(file)] = _next_command(file, curable, flags, shared)
    if not (commands or unread):
        raise InputError(
            f"There is no .onnx file in {', '.join(map(str, paths)) or 'an empty list'}.\n"
            "Name a model, or a folder that holds one."
        )
    if unused and not unread:
        raise InputError(
            f"--shape {min(unused)}: no model has such a dimension or input.\n"
            "Scan one model with it, to see what that takes."
        )
    setup = f"DirectML {directml} with onnxruntime {runtime}"
    return ScanResult(
        findings=tuple(findings),
        scanned=tuple(commands),
        unreadable=tuple(unread),
        directml=str(directml),
        onnxruntime=str(runtime),
        headline=_headline(findings, [*commands], setup) + _about_the_cpu(on_cpu),
        next_commands=tuple(commands.values()),
        on_cpu=tuple(on_cpu),
    )


def _input_shapes(model: ModelProto, specs: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Return the shape of each input whose every size is fixed, or is given in `specs`."""
    asked = parse_shapes(specs, inputs := inputs_of(model))
    sizes, found = sizes_in(asked, inputs), {}
    for each in inputs:
        known = [n if isinstance(n, int) else sizes.get(n, -1) for n in each.shape or [-1]]
        if shape := whole_shape(each, asked) or (-1 not in known and tuple(known)):
            found[each.name] = shape
    return found


def _about_the_cpu(on_cpu: Sequence[OnCpu]) -> str:
    count = sum(len(each.nodes) for each in on_cpu)
    return f" Real work is left to the CPU, at {counted(count, 'node')}." if count else ""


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


def _next_command(model: Path, curable: bool, flags: Sequence[str], in_genai: bool) -> str:
    name = str(model.parent if in_genai else model)
    name = os.path.join(".", name) if name.startswith("-") else name
    return command_line(["dmlbisect", "fix" if curable else "check", name, *flags])
