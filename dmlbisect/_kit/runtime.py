"""Chooses the onnxruntime and the DLLs of a kit, and lists their files."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._env import history
from .._env.cache.cache import Cache
from .._env.cache.dlls import Dll, licence_beside
from .._env.pe import machine_of
from .._env.releases import find_releases
from .._env.runtime import choose_runtime
from .._env.sandbox.application import needed_beside
from .._env.sandbox.installed import Installed, find_installed, system_dll
from .._env.sources.source import Unavailable
from .._env.windows_python import minor_among
from .._env.workspace import Workspace
from .._model.model import Model
from .._search.options import RunOptions
from .._util import InputError, MachineError, Version
from .layout import APP, CACHE, DLLS
from .python import NOT_OURS, SITE

Files = Iterator[tuple[Path, Path | bytes]]
_DLL = "DirectML.dll"
_OF_THE_WHEEL = ("__init__.py", "LICENSE", "ThirdPartyNotices.txt", "capi")


@dataclass(frozen=True)
class PackedRuntime:
    wheel: Version
    installed: Installed | None
    library: Path | None  # the application's own onnxruntime DLL
    held: Dll | None  # the DLL that the application ships, or that --dml names
    others: Sequence[Dll]
    is_borrowed: bool = False  # whether the library and its DLL stay the application's

    @property
    def minor(self) -> int:
        return minor_among(history.series_of(self.wheel).pythons)

    @property
    def words(self) -> Iterator[str]:
        if self.is_borrowed:
            yield "no onnxruntime and no DirectML, since it uses the application's"
            return
        if self.library:
            yield f"your {self.library.name}, and onnxruntime {self.wheel} from a wheel for the CPU"
        else:
            yield f"onnxruntime {self.wheel} from a wheel"
        if self.held:
            yield f"DirectML {self.held.version}"
        elif self.library:
            yield "no DirectML.dll of yours, so that the customer's Windows gives its own"
        else:
            yield "the wheel's own DirectML"
        yield from (f"DirectML {dll.version}, to try if a model fails" for dll in self.others)

    def files(self, space: Workspace) -> Files:
        yield from self._of_wheel(space)
        is_packed = self.library and not self.is_borrowed
        for file in (
            (self.library, *needed_beside(self.library)) if self.library and is_packed else ()
        ):
            if not NOT_OURS.fullmatch(file.name):
                yield Path(APP, file.name), file
        for dll in filter(None, [None if self.is_borrowed else self.held, *self.others]):
            yield Path(DLLS, str(dll.version), _DLL), dll.path
            own = self.installed.place if self.installed and dll is self.held else dll.path
            pinned = own.with_name("DirectML.LICENSE.txt")
            if licence := licence_beside(dll.path) or (pinned if pinned.is_file() else None):
                yield Path(DLLS, str(dll.version), "LICENSE.txt"), licence

    def _of_wheel(self, space: Workspace) -> Files:
        """Yield the parts of the wheel that run a model, as a sandbox of the kit's own cache."""
        uv, site = space.uv.at(self.wheel), space.scratch / "wheel"
        uv.unpack([f"{uv.provider.package}=={self.wheel}"], self.minor, site)
        place = Cache(Path(CACHE)).home / "sandboxes" / str(self.wheel) / SITE
        (record,) = site.glob("*.dist-info/RECORD")
        rows = [
            row for row in csv.reader(record.read_text("utf-8").splitlines()) if _is_needed(row[0])
        ]
        # With the application's library for the CPU too, only the wheel's name is needed.
        rows = [row for row in rows if not (self.is_borrowed and row[0].endswith((".pyd", ".dll")))]
        # WARP needs the C API, which a library of the application's has too.
        rows = [row for row in rows if not (self.library and row[0].endswith("/onnxruntime.dll"))]
        yield from ((place / row[0], site / row[0]) for row in rows)
        csv.writer(text := io.StringIO()).writerows(rows)
        yield place / record.relative_to(site), text.getvalue().encode()


def packed_runtime(space: Workspace, options: RunOptions, models: Sequence[Model]) -> PackedRuntime:
    places = options.places
    installed = find_installed(places.python, places.app_dir, space.scratch)
    newest = max(models, key=lambda model: (model.opset, model.ir_version))
    wheel = choose_runtime(space, newest, options.ort, installed).version
    library = installed.library if installed and not options.ort else None
    if installed and places.loaded_dll:
        installed = replace(installed, loaded=places.loaded_dll)
    if library and (machine := machine_of(library)) != "x64":
        raise InputError(
            f"{library} is built for {machine or 'no known machine'}, and a kit runs only x64.\n"
            "Name an x64 build with --dir, or a wheel with --ort."
        )
    releases = find_releases(space, installed, ask=False)
    if options.dml and options.dml not in releases.catalog.versions:
        (releases := find_releases(space, installed)).catalog.require("--dml", options.dml)
    if broken := next(iter(releases.unusable), None):
        raise InputError(f"{broken.path}: {broken.reason}.\nGive a whole x64 DirectML.dll.")
    ships = (
        installed and installed.dll and installed.dll != system_dll()
    )  # That is not ours to pass on.
    held = options.dml or (releases.own if ships else None)
    try:
        dlls = {v: releases.catalog.fetch(v) for v in filter(None, [held, *releases.given])}
    except Unavailable as problem:
        raise MachineError(
            f"DirectML {held} could not be fetched: {problem}.\n"
            "Check the network and run this again, or name another --source."
        ) from None
    return PackedRuntime(
        wheel, installed, library, dlls.pop(held) if held else None, [*dlls.values()]
    )


def _is_needed(name: str) -> bool:
    top, second, *_ = (*(path := Path(name)).parts, "")
    if top.endswith(".dist-info"):
        return second in ("METADATA", "WHEEL", "licenses")
    is_unused = path.suffix == ".pyc" or NOT_OURS.match(path.name)
    return top == "onnxruntime" and second in _OF_THE_WHEEL and not is_unused
