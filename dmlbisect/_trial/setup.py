"""The software, hardware and settings that a trial runs under."""

from dataclasses import dataclass, field, replace

from .._application.session_options import SessionOptions
from .._application.settings import settings_named
from .._env.providers import DIRECTML, PROVIDERS
from .._util import Version
from .._worker.protocol import Adapter, Settings

DEFAULT_SETTINGS = "default"


@dataclass(frozen=True)
class OwnRuntime:
    """An application's own onnxruntime DLL, which runs in the place of a wheel's package."""

    path: str
    sha256: str
    version: str
    wheel: str  # the release that it takes the place of


@dataclass(frozen=True)
class Setup:
    onnxruntime: str  # empty for a program whose onnxruntime is not known
    directml: str | None  # a release, or the path of an unusable file; None is the wheel's own DLL
    adapter: Adapter
    settings: str = DEFAULT_SETTINGS  # a name in settings.py
    size: int | None = None  # the size of the dimension that is varied
    provider: str = DIRECTML.key
    config: tuple[tuple[str, str], ...] = ()  # session entries on top of the named settings
    own: SessionOptions = field(default_factory=SessionOptions)  # below the named settings
    own_runtime: OwnRuntime | None = None

    def __str__(self) -> str:
        plain = self.session_name == DEFAULT_SETTINGS
        return self.software if plain else f"{self.software}, {self.session_name}"

    @property
    def runtime(self) -> Version:
        return Version.parse(self.onnxruntime)

    @property
    def process(self) -> "Setup":
        """Return the part of the setup that a worker can't change from one session to the next."""
        fixed = self.onnxruntime, self.directml, self.adapter
        return Setup(*fixed, provider=self.provider, own_runtime=self.library)

    @property
    def library(self) -> OwnRuntime | None:
        """Return the application's runtime, unless this setup has moved on to another release."""
        own = self.own_runtime
        return (
            own if own and (own.wheel, DIRECTML.key) == (self.onnxruntime, self.provider) else None
        )

    @property
    def loaded_release(self) -> str:
        """Return the onnxruntime that does the work. An application's may have no wheel."""
        return self.library.version if self.library else self.onnxruntime

    @property
    def alone(self) -> "Setup":
        """Return the setup with one thread, and no more runs than any trial has."""
        return replace(self, own=self.own.alone)

    @property
    def session(self) -> Settings:
        own, named = self.own, settings_named(self.settings)
        return own.as_settings() | {
            "config": dict(own.config + named.config + self.config),
            "provider": dict(own.provider + named.provider),
            "optimisation": named.optimisation or own.optimisation,
            "backend": PROVIDERS[self.provider].backend,
        }

    @property
    def session_name(self) -> str:
        return ", ".join([self.settings, *map("=".join, self.config)])

    @property
    def runtime_name(self) -> str:
        return f"onnxruntime {self.loaded_release}" if self.onnxruntime else "your command"

    @property
    def provider_name(self) -> str:
        if self.provider != DIRECTML.key:
            return PROVIDERS[self.provider].name
        return f"DirectML {self.directml}" if self.directml else "the wheel's own DirectML"

    @property
    def software(self) -> str:
        return f"{self.provider_name} and {self.runtime_name}"


# A reference is computed by the CPU of a runtime, or by a setup that the user gave as good.
ReferenceSource = Version | Setup
