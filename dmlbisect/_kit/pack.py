"""Makes the zip that a customer unpacks, with check.cmd at its top."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

from .._application.standalone import standalone
from .._env.providers import DIRECTML
from .._env.workspace import open_workspace
from .._faults.catalogue import FAULTS
from .._faults.fault import NEWEST
from .._formats.kit import KitResult, write_result
from .._model.inputs.arrays import npz_bytes
from .._search.members import Member, members_of
from .._search.options import RunOptions
from .._util import InputError, Progress, counted, files
from .._util.paths import usable
from .._util.text import size
from .layout import HOME, MANIFEST, MODELS, NOT_STARTED, POLICY, RESULT
from .manifest import FORMAT, Manifest, PackedModel
from .models import packed_models
from .policy import policy_of, policy_text
from .python import LICENCES, kit_python, own_files
from .runtime import Files, PackedRuntime, packed_runtime
from .signing import signed

_USUAL_BUDGET = 300
_HERE = Path(__file__).parent
_LICENCES = f"""Each part of this kit has its licence with it:

Python and the libraries that it needs    python\\{LICENCES}
dmlbisect and its Python packages         python\\Lib\\site-packages\\*.dist-info
onnxruntime, also any copy in app         cache\\...\\site-packages\\onnxruntime
DirectML.dll, which is Microsoft's        dlls\\*\\LICENSE.txt, where its package had one

The models and inputs belong to whoever made this kit.
"""
_MAIL = "Mail services refuse a zip with a .cmd, .exe or .dll in it, so send a link to it."
_UNSIGNED = "Its Python is not signed, so Smart App Control may block it. To sign it, give --sign."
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
    inside: bool = False
    sign: str | None = None


@dataclass(frozen=True)
class Packed:
    zip: str
    bytes: int
    models: list[str]
    contents: list[str]  # in words
    notes: list[str]
    inside: bool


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
            runtime = replace(runtime, is_borrowed=bool(asked.inside and runtime.library))
            folder = Path(scratch, MODELS)
            models = [*packed_models(space, members, runtime, folder, inside=asked.inside)]
            _require_all(members, asked)
            in_python = chain(_under(kit_python(space, runtime.minor)), own_files())
            parts = chain(
                ((Path("python", place), file) for place, file in in_python),
                runtime.files(space),
                ((Path(MODELS, place), file) for place, file in _under(folder)),
            )
            with progress.working("Writing the zip"):
                inside = [
                    *(signed(parts, asked.sign, Path(scratch, "signed")) if asked.sign else parts)
                ]
                manifest = _manifest(models, first, runtime, asked, inside)
                _write(usable(asked.out), [*inside, *_about(manifest, Path(scratch))], asked)
        return _summary(asked, models, runtime, folder)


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
    if asked.inside and (asked.selftest or options.ort or options.dml):
        raise InputError(
            "With --inside, a kit tries the application's own models, runtime and DLL.\n"
            "Leave out --selftest, --ort and --dml."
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


def _manifest(
    models: Sequence[PackedModel],
    options: RunOptions,
    runtime: PackedRuntime,
    asked: KitOptions,
    inside: Sequence[tuple[Path, Path | bytes]],
) -> Manifest:
    folder, limits = options.places.app_dir, options.tolerance

    def in_application(file: Path | None) -> str | None:
        if (
            file
            and folder
            and (place := file.parent.resolve() / file.name).is_relative_to(folder.resolve())
        ):
            return place.relative_to(folder.resolve()).as_posix()
        return file.name if file else None

    manifest = Manifest(
        digest="",
        models=(*models,),
        budget=asked.budget or _USUAL_BUDGET,
        catalogue=asked.catalogue,
        is_survey=asked.selftest,
        adapter=options.adapter,
        is_native=bool(runtime.installed and runtime.installed.is_native),
        library=in_application(runtime.library),
        directml=str(runtime.held.version) if runtime.held else None,
        is_inside=asked.inside,
        loaded_dll=in_application(options.places.loaded_dll),
        onnxruntime=str(runtime.wheel),
        tolerance=(limits.rtol, limits.atol) if limits else None,
        timeout=options.timeout,
        session_timeout=options.session_timeout,
    )
    contents = (
        files.bytes_digest(each) if isinstance(each, bytes) else files.digest(each)
        for _, each in inside
    )
    return replace(manifest, digest=files.text_digest(manifest, *contents))


def _about(manifest: Manifest, scratch: Path) -> Files:
    """Yield the manifest and the licences, and what a check leaves if it can't even start."""
    yield Path(MANIFEST), json.dumps({"format": FORMAT, **asdict(manifest)}).encode()
    yield Path("LICENCES.txt"), _for_windows(_LICENCES)
    names, words = tuple(model.name for model in manifest.models), "The check could not be started."
    result = KitResult(manifest.digest, version("dmlbisect"), "Windows", names, words)
    write_result(file := scratch / RESULT, result, words)
    yield Path(NOT_STARTED, RESULT), file
    default = {"use": "cpu", "models": {name: {"use": "cpu"} for name in names}}
    yield Path(NOT_STARTED, POLICY), policy_text(policy_of([]) | {"default": default})


def _under(folder: Path) -> Files:
    found = (
        file for file in sorted(folder.rglob("*")) if file.is_file() and file.suffix != ".lock"
    )
    return ((file.relative_to(folder), file) for file in found)


def _for_windows(text: str) -> bytes:
    return "\r\n".join([*text.splitlines(), ""]).encode()


def _write(out: Path, inside: Sequence[tuple[Path, Path | bytes]], asked: KitOptions) -> None:
    with (
        files.replacing(out) as file,
        ZipFile(file, "w", ZIP_DEFLATED, strict_timestamps=False) as kit,
    ):
        for name in ("check.cmd", "README.txt"):
            kit.writestr(name, _for_windows((_HERE / name).read_text("utf-8")))
        for helper in sorted((_HERE / "helpers").glob("[gG]pu*")) if asked.inside else ():
            text = standalone(helper) if helper.suffix == ".py" else helper.read_text("utf-8")
            kit.writestr(helper.name, text)
        for place, content in inside:
            if isinstance(content, bytes):
                kit.writestr(f"{HOME}/{place.as_posix()}", content)
            else:
                kit.write(content, f"{HOME}/{place.as_posix()}")


def _summary(
    asked: KitOptions, models: Sequence[PackedModel], runtime: PackedRuntime, folder: Path
) -> Packed:
    each = [
        f"{f'the model {model.name}' if model.file else f'for {model.name}'}"
        f"{', its cure' if model.cured else ''}, {counted(len(model.inputs), 'set')} of inputs, "
        f"and the CPU's outputs ({size(files.disk_use(folder / model.name))})"
        for model in models
    ]
    private = "Whoever gets the kit can read those models and inputs."
    samples = [f"the samples of {counted(len(models), 'known fault')}"]
    tools = f"dmlbisect and Windows Python 3.{runtime.minor}, with their licences"
    contents = [*(samples if asked.selftest else each), *runtime.words, tools]
    notes = [_TERMS] if asked.selftest else [private, _TERMS]
    notes += [] if asked.inside else [_MAIL]
    notes += [] if asked.sign else [_UNSIGNED]
    names = [model.name for model in models]
    return Packed(str(asked.out), asked.out.stat().st_size, names, contents, notes, asked.inside)
