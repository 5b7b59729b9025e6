"""Finds the DLL and the Python that a setup stands for."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .._env import history
from .._env.cache.dlls import Dll
from .._env.pe import dll_version
from .._env.providers import DIRECTML
from .._env.sources.catalog import Catalog
from .._env.sources.source import Unavailable
from .._env.workspace import Workspace
from .._util import Version
from .pool import Python
from .setup import Setup


class Installations:
    def __init__(self, space: Workspace, catalog: Catalog | None) -> None:
        self.dlls: dict[str, Dll] = {}  # every DLL that was used, by SHA-256
        self.not_fetched: dict[str, str] = {}  # downloads that may work another time, and why
        self._space = space
        self._prefetcher = space.prefetcher(catalog) if catalog else None
        self._given: dict[tuple[str, str | None], tuple[Dll, Python | None]] = {}

    def provide(self, setup: Setup, dll: Dll, python: Python | None = None) -> None:
        """Use this very DLL for `setup`, in the given Python or else in a sandbox."""
        self._given[setup.onnxruntime, setup.directml] = dll, python

    def dll(self, setup: Setup) -> Dll | None:
        """Return None for a provider that has no DLL. Raise `Unavailable` if it is missing."""
        if setup.provider != DIRECTML.key:
            return None
        if given := self._given.get((setup.onnxruntime, setup.directml)):
            return given[0]
        if setup.directml:
            dll = self._fetch(Version.parse(setup.directml), setup)
        else:
            own = self._space.sandboxes.get(setup.runtime).own_dll
            dll = self._space.store.add(own, dll_version(own))
        self.provide(setup, dll)
        self.dlls[dll.sha256] = dll
        return dll

    def sha256(self, setup: Setup) -> str | None:
        return dll.sha256 if (dll := self.dll(setup)) else None

    def python(self, setup: Setup | Version | None) -> Python:
        """Return the Python of a setup, of a wheel as it ships, or one that has no packages."""
        space = self._space
        if setup is None:
            own = space.host.own_python(history.SERIES[-1].pythons)
            return Python(own[1] if own else Path(sys.executable))
        if isinstance(setup, Version):
            sandbox = space.sandboxes.get(setup)
            return Python(sandbox.python, [sandbox.site], library=space.places.cpu_library)
        if (file := setup.library) and (dll := self.dll(setup)):
            library = space.sandboxes.swapped_library(Path(file.path), file.sha256, dll)
            return replace(self.python(setup.runtime), library=library)
        if not (setup.directml and (dll := self.dll(setup))):
            return self.python(setup.runtime)
        if theirs := self._given[setup.onnxruntime, setup.directml][1]:
            return theirs
        sandbox = space.sandboxes.get(setup.runtime)
        return Python(sandbox.python, [space.sandboxes.swapped(sandbox, dll), sandbox.site])

    def prefetch(self, setups: Sequence[Setup]) -> None:
        wanted = [(Version.parse(s.directml), oldest_dll(s)) for s in setups if s.directml]
        if self._prefetcher:
            self._prefetcher.expect([release for release, oldest in wanted if release >= oldest])

    def _fetch(self, release: Version, setup: Setup) -> Dll:
        assert self._prefetcher
        if release < (oldest := oldest_dll(setup)):
            needs = f"{setup.runtime_name} needs DirectML {oldest} or later to make a device"
            raise Unavailable(needs)
        try:
            return self._prefetcher.fetch(release)
        except Unavailable as problem:
            if problem.passing:
                self.not_fetched[f"DirectML {release}"] = str(problem)
            raise Unavailable(f"could not be downloaded: {problem}") from None


def oldest_dll(setup: Setup) -> Version:
    return history.series_of(setup.runtime).oldest_directml if setup.onnxruntime else Version(())
