"""Packs each model of a kit: its files, its inputs, the CPU's outputs, and a cure that it has."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from .._application.abilities import Abilities, abilities_of
from .._application.session_file import session_file_of
from .._application.session_options import SessionOptions
from .._env.workspace import Workspace
from .._formats.verdict import Verdict
from .._judge.reference import reference_key
from .._judge.verdict import verdict_on
from .._model.inputs.arrays import npz_bytes
from .._model.model import Model, read_model
from .._report.attachments import without_traces
from .._report.privacy import Scrubber, private_here
from .._search.members import Member
from .._search.start import cpu_build_of, on_the_cpu, open_testbeds
from .._search.testbed import Testbed
from .._trial.log.folder import RunFolder
from .._util import Progress, files
from .._util.text import unique_name
from .layout import REFERENCE
from .manifest import PackedModel
from .runtime import PackedRuntime


def packed_models(
    space: Workspace, members: Sequence[Member], runtime: PackedRuntime, top: Path, *, inside: bool
) -> Iterator[PackedModel]:
    """Compute each reference on this system's CPU. A member that fails gets its `error`."""
    taken, originals = set[str](), {member.name: member for member in members}
    ort = cpu_build_of(space, runtime.wheel, "the kit's runtime")
    on_cpu = [on_the_cpu(member, ort) for member in members]
    with open_testbeds(on_cpu, space.progress) as opened:
        for member, bed in opened:
            name = member.name or unique_name(bed.model_case.model.path.stem, taken)
            yield _packed(bed, originals[member.name], runtime, top / name, inside)
    for member in on_cpu:
        originals[member.name].error = member.error


def _packed(
    bed: Testbed, member: Member, runtime: PackedRuntime, folder: Path, inside: bool
) -> PackedModel:
    case, record, inputs = bed.model_case, bed.model_case.reference.record, list[str]()
    for number, tensors in enumerate(each for each in record.inputs if each):
        inputs.append(name := f"inputs-{number + 1}.npz")
        files.write(folder / name, npz_bytes({n: case.folder.array(t) for n, t in tensors.items()}))
    copy = None if inside else _copied(case.model, folder / "model")
    there = read_model(copy) if copy else case.model
    with RunFolder.open(folder / REFERENCE, Progress()) as reference:
        for tensor in {expected.tensor for each in record.outputs for expected in each.values()}:
            files.write(reference.tensor_path(tensor), case.folder.tensor_path(tensor).read_bytes())
        key = reference_key(there, record.inputs, runtime.wheel, "", record.carry)
        own = replace(record, key=key, model="", model_sha256=there.sha256, host="")
        reference.append(replace(own, onnxruntime=str(runtime.wheel)))
    cure = _cure_of(bed)
    cured = _copied(cure, folder / "cured") if cure else None
    session = _without_folders(member.options.session)
    return PackedModel(
        name=folder.name,
        sha256=case.model.sha256,
        file=copy.relative_to(folder).as_posix() if copy else None,
        inputs=(*inputs,),
        cured=cured.relative_to(folder).as_posix() if cured else None,
        session=session.over(SessionOptions(steps=len(inputs) if record.carry else None)),
        abilities=_abilities(case.model, runtime, inside),
        file_sha256=files.digest(case.model.path),
        source=_source_of(case.model, member.options.places.app_dir) if inside else None,
    )


def _copied(model: Model, folder: Path) -> Path:
    """Copy a model without the paths that its exporter left in it."""
    content = without_traces(model.path, Scrubber([private_here({"<folder>": Path.cwd()})]))
    for part in model.parts:
        target = folder / part.relative_to(model.path.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        if part == model.path and isinstance(content, bytes):
            files.write(target, content)
        else:
            files.link_or_copy(part, target)
    return folder / model.path.name


def _cure_of(bed: Testbed) -> Model | None:
    """Return the model that `fix` wrote beside this one, if the CPU still finds the two equal."""
    path = bed.model_case.model.path
    if not (file := path.with_name(f"{path.stem}.dml.onnx")).is_file():
        return None
    case = replace(bed.model_case, file=file)
    if verdict_on(bed.runner, case, bed.held(), log="none").judgement.verdict is Verdict.GOOD:
        return read_model(file)
    bed.space.progress.say(f"{file} is left out, since it is not shown equal to {path.name}.")
    return None


def _without_folders(session: SessionOptions) -> SessionOptions:
    """A folder of the developer's means nothing on another machine, and may have their name."""
    config, provider = (
        tuple((key, re.split(r"[\\/]", value)[-1]) for key, value in pairs)
        for pairs in (session.config, session.provider)
    )
    return replace(session, config=config, provider=provider)


def _abilities(model: Model, runtime: PackedRuntime, inside: bool) -> Abilities:
    """Claim only what the application is known to be able to do, through its helper if `inside`."""
    about, installed = session_file_of(model.path), runtime.installed
    recorded = about.recorded if about else None
    language = recorded.language if recorded else installed.language if installed else None
    by_name = recorded.added == "by name" if recorded else language == "Python"
    found = abilities_of(language, installed.onnxruntime if installed else None, by_name=by_name)
    is_plain_helper = inside and language != "Python"
    return replace(found, provider_options=False, lock=False) if is_plain_helper else found


def _source_of(model: Model, application: Path | None) -> str:
    about = session_file_of(model.path)
    source = Path(about.source) if about and about.source else model.path
    if application and source.resolve().is_relative_to(application.resolve()):
        return source.resolve().relative_to(application.resolve()).as_posix()
    return PurePath(*source.parts[-2 if source.stem == "model" else -1 :]).as_posix()
