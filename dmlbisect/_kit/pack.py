"""Makes the zip that a customer unpacks, with check.cmd at its top."""

import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

from .._application.session_options import SessionOptions
from .._env.providers import CPU, DIRECTML
from .._env.workspace import Workspace, open_workspace
from .._faults.catalogue import FAULTS
from .._faults.fault import NEWEST
from .._judge.reference import reference_key
from .._model.inputs.arrays import npz_bytes
from .._search.members import Member, members_of
from .._search.options import RunOptions
from .._search.start import on_the_cpu, open_testbeds
from .._search.testbed import Testbed
from .._trial.log.folder import RunFolder
from .._util import InputError, Progress, Version, counted, files
from .._util.paths import usable
from .._util.text import given_by, size, unique_name
from .manifest import FORMAT, HOME, MANIFEST, MODELS, REFERENCE, Manifest, PackedModel
from .python import LICENCES, kit_python, own_files
from .runtime import Files, PackedRuntime, packed_runtime

_USUAL_BUDGET = 300
_HERE = Path(__file__).parent
_LICENCES = f"""Each part of this kit has its licence with it:

Python and the libraries that it needs    python\\{LICENCES}
dmlbisect and its Python packages         python\\Lib\\site-packages\\*.dist-info
onnxruntime, also any copy in app         cache\\...\\site-packages\\onnxruntime
DirectML.dll, which is Microsoft's        dlls\\*\\LICENSE.txt, where its package had one

The models and inputs belong to whoever made this kit.
"""
_TERMS = (
    "Microsoft's terms allow DirectML.dll to be passed on only as a part of an application. So "
    "give the kit to its users, and don't publish the DLL by itself. The Visual C++ "
    "runtime may not be passed on, and is left out."
)


@dataclass(frozen=True)
class KitOptions:
    out: Path
    budget: float | None = None
    catalogue: bool = True
    selftest: bool = False


@dataclass(frozen=True)
class Packed:
    zip: str
    bytes: int
    models: list[str]
    contents: list[str]  # in words
    notes: list[str]


def pack(
    paths: Sequence[Path], options: RunOptions, asked: KitOptions, progress: Progress
) -> Packed:
    _require_valid(paths, options, asked)
    is_usual = asked.selftest and not (options.places.app_dir or options.places.python)
    options = replace(options, searches=False, ort=options.ort or (NEWEST[1] if is_usual else None))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        paths = _samples(Path(scratch, "samples")) if asked.selftest else paths
        # --dll names further DLLs here, and so there may be several.
        single = replace(options, places=replace(options.places, dlls=()))
        members = members_of(paths, single, Progress() if asked.selftest else progress)
        _require_all(members, asked)
        first = next(member.options for member in members if member.model)
        first = replace(first, places=replace(first.places, dlls=options.places.dlls))
        with open_workspace(first.places, progress) as space:
            runtime = packed_runtime(space, first, [m.model for m in members if m.model])
            python = kit_python(space, runtime.minor)
            models = _with_references(space, members, runtime.wheel, Path(scratch, MODELS), asked)
            manifest = _manifest([*models], first, runtime, asked)
            in_python = chain(_under(python), own_files())
            inside = chain(
                ((Path("python", place), file) for place, file in in_python),
                runtime.files(space),
                ((Path(MODELS, place), file) for place, file in _under(Path(scratch, MODELS))),
                (each for model, parts in models.items() for each in _of_model(model, parts)),
                [(Path(MANIFEST), json.dumps({"format": FORMAT, **asdict(manifest)}).encode())],
                [(Path("LICENCES.txt"), _for_windows(_LICENCES))],
            )
            with progress.working("Writing the zip"):
                _write(usable(asked.out), inside)
        return _summary(asked, models, runtime)


def _require_valid(paths: Sequence[Path], options: RunOptions, asked: KitOptions) -> None:
    if bool(paths) == asked.selftest:
        raise InputError(
            "A kit holds either your models or the self-test.\nName models, or give --selftest."
        )
    is_other = options.command or options.provider is not DIRECTML or options.fault
    if is_other or options.session.together:
        raise InputError(
            "A kit checks each model alone, on DirectML.\n"
            "Leave out --command, --provider, --fault and --together."
        )
    if asked.budget is not None and not 0 < asked.budget <= 1e6:
        raise InputError(
            f"--budget {asked.budget} is out of range.\nGive a number of seconds above 0."
        )
    if asked.out.suffix.lower() != ".zip" or (asked.out.exists() and not _is_kit(asked.out)):
        why = "is there already, and is no kit" if asked.out.exists() else "does not end in .zip"
        raise InputError(f"--out {asked.out} {why}.\nName a new .zip file.")


def _is_kit(file: Path) -> bool:
    if not is_zipfile(file):
        return False
    with ZipFile(file) as archive:
        return f"{HOME}/{MANIFEST}" in archive.namelist()


def _require_all(members: Sequence[Member], asked: KitOptions) -> None:
    """Refuse to leave a model out, since the customer would then be asked twice."""
    if not asked.selftest and (bad := next((each for each in members if each.error), None)):
        raise InputError(f"{bad.name} can't be packed: {bad.error}\nName the other models alone.")


def _samples(folder: Path) -> list[Path]:
    for fault in (fault for fault in FAULTS if NEWEST in fault.measured_on):
        model, feed = fault.sample.build()
        files.write(folder / f"{fault.id}.onnx", model.SerializeToString())
        files.write(folder / f"{fault.id}.npz", npz_bytes(feed))
    return [folder]


def _for_references(space: Workspace, members: Sequence[Member], wheel: Version) -> list[Member]:
    """Take the CPU build of the kit's release, if there is one for this Python."""
    uv, series = replace(space.uv, provider=CPU), f"==1.{wheel.numbers[1]}.*"
    found = None if space.places.offline else uv.newest(series, sys.version_info.minor)
    ort = given_by("the kit's runtime", found) if found else None
    return [on_the_cpu(member, ort) for member in members]


def _with_references(
    space: Workspace, members: Sequence[Member], wheel: Version, folder: Path, asked: KitOptions
) -> dict[PackedModel, Sequence[Path]]:
    """Compute each reference on this system's CPU, and return the models with their files."""
    taken, models = set[str](), dict[PackedModel, Sequence[Path]]()
    with open_testbeds(on_cpu := _for_references(space, members, wheel), space.progress) as opened:
        for member, bed in opened:
            own = next(each.options.session for each in members if each.name == member.name)
            name = member.name or unique_name(bed.model_case.model.path.stem, taken)
            models[_packed(bed, own, wheel, folder / name)] = bed.model_case.model.parts
    _require_all(on_cpu, asked)
    return models


def _packed(bed: Testbed, session: SessionOptions, wheel: Version, folder: Path) -> PackedModel:
    case, record, inputs = bed.model_case, bed.model_case.reference.record, list[str]()
    for number, tensors in enumerate(each for each in record.inputs if each):
        inputs.append(name := f"inputs-{number + 1}.npz")
        files.write(folder / name, npz_bytes({n: case.folder.array(t) for n, t in tensors.items()}))
    with RunFolder.open(folder / REFERENCE, Progress()) as reference:
        for tensor in {expected.tensor for each in record.outputs for expected in each.values()}:
            files.write(reference.tensor_path(tensor), case.folder.tensor_path(tensor).read_bytes())
        key = reference_key(case.model, record.inputs, wheel, "", record.carry)
        reference.append(replace(record, key=key, model="", host="", onnxruntime=str(wheel)))
    session = session.over(SessionOptions(steps=len(inputs) if record.carry else None))
    file = f"model/{case.model.path.name}"
    return PackedModel(folder.name, case.model.sha256, file, (*inputs,), session)


def _of_model(model: PackedModel, parts: Sequence[Path]) -> Files:
    folder = Path(MODELS, model.name, model.file).parent
    return ((folder / part.relative_to(parts[0].parent), part) for part in parts)


def _manifest(
    models: Sequence[PackedModel], options: RunOptions, runtime: PackedRuntime, asked: KitOptions
) -> Manifest:
    folder, library, limits = options.places.app_dir, runtime.library, options.tolerance
    manifest = Manifest(
        digest="",
        models=(*models,),
        budget=asked.budget or _USUAL_BUDGET,
        catalogue=asked.catalogue,
        is_survey=asked.selftest,
        adapter=options.adapter,
        is_native=bool(runtime.installed and runtime.installed.is_native),
        library=library.relative_to(folder.absolute()).as_posix() if library and folder else None,
        directml=str(runtime.held.version) if runtime.held else None,
        tolerance=(limits.rtol, limits.atol) if limits else None,
        timeout=options.timeout,
        session_timeout=options.session_timeout,
    )
    own = [files.digest(library) if library else "", runtime.held and runtime.held.sha256]
    return replace(manifest, digest=files.text_digest(manifest, runtime.wheel, *own))


def _under(folder: Path) -> Files:
    found = (
        file for file in sorted(folder.rglob("*")) if file.is_file() and file.suffix != ".lock"
    )
    return ((file.relative_to(folder), file) for file in found)


def _for_windows(text: str) -> bytes:
    return "\r\n".join([*text.splitlines(), ""]).encode()


def _write(out: Path, inside: Iterator[tuple[Path, Path | bytes]]) -> None:
    with (
        files.replacing(out) as file,
        ZipFile(file, "w", ZIP_DEFLATED, strict_timestamps=False) as kit,
    ):
        for name in ("check.cmd", "README.txt"):
            kit.writestr(name, _for_windows((_HERE / name).read_text("utf-8")))
        for place, content in inside:
            if isinstance(content, bytes):
                kit.writestr(f"{HOME}/{place.as_posix()}", content)
            else:
                kit.write(content, f"{HOME}/{place.as_posix()}")


def _summary(
    asked: KitOptions, models: dict[PackedModel, Sequence[Path]], runtime: PackedRuntime
) -> Packed:
    each = [
        f"the model {model.name} ({size(sum(part.stat().st_size for part in parts))}), "
        f"{counted(len(model.inputs), 'set')} of its inputs, and the CPU's outputs"
        for model, parts in models.items()
    ]
    private = "Whoever gets the kit can read those models and inputs."
    samples = [f"the samples of {counted(len(models), 'known fault')}"]
    tools = f"dmlbisect and Windows Python 3.{runtime.minor}, with their licences"
    contents = [*(samples if asked.selftest else each), *runtime.words, tools]
    notes = [_TERMS] if asked.selftest else [private, _TERMS]
    names = [model.name for model in models]
    return Packed(str(asked.out), asked.out.stat().st_size, names, contents, notes)
