"""A setup with its DLL in hand."""

from dataclasses import dataclass, replace

from .._env.cache.dlls import Dll
from .._env.providers import PROVIDERS
from .._env.workspace import Workspace
from .._util.version import Version
from .evidence import Ending, Wanted
from .log import keys
from .log.records import TrialRecord, wanted_by
from .pool import Python, python_in
from .settings import settings_named
from .setup import DEFAULT_SETTINGS, Setup
from .worker.protocol import Settings


@dataclass(frozen=True)
class Kit:
    setup: Setup
    dll: Dll | None  # None for another provider

    def __str__(self) -> str:
        setup = replace(self.setup, directml=str(self.dll.version)) if self.dll else self.setup
        settings = "" if setup.settings == DEFAULT_SETTINGS else f", {setup.settings}"
        return f"{setup.rest('adapter')}{settings}"

    @property
    def runtime(self) -> Version:
        return Version.parse(self.setup.onnxruntime)

    @property
    def sha256(self) -> str | None:
        return self.dll.sha256 if self.dll else None

    @property
    def wanted(self) -> Wanted:
        return wanted_by(self.setup, self.sha256)

    @property
    def settings(self) -> Settings:
        backend = PROVIDERS[self.setup.provider].backend
        return replace(settings_named(self.setup.settings), backend=backend)

    @property
    def identity(self) -> str:
        return keys.conditions_text(self.setup, self.sha256)

    def python(self, space: Workspace) -> Python:
        return python_in(space, space.sandboxes.get(self.runtime), self.dll)

    def record(self, ending: Ending, key: str = "", host: str = "") -> TrialRecord:
        return TrialRecord(key, self.setup, host, self.sha256, ending)
