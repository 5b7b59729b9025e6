"""What a trial runs under, and the axes along which that can vary."""

from dataclasses import dataclass, replace

from .._env.providers import DIRECTML, PROVIDERS
from .settings import settings_named
from .worker.protocol import Adapter, Settings

DEFAULT_SETTINGS = "default"
_HEADINGS = {"directml": "DirectML", "ort": "onnxruntime", "wheel": "Setup"}


@dataclass(frozen=True)
class Setup:
    onnxruntime: str  # empty for a program whose onnxruntime is not known
    directml: str | None  # a release, or the path of a file that is none; None is the wheel's own
    adapter: Adapter
    settings: str = DEFAULT_SETTINGS  # by name
    size: int | None = None  # of the dimension that is varied
    provider: str = DIRECTML.key

    @property
    def session(self) -> Settings:
        return replace(settings_named(self.settings), backend=PROVIDERS[self.provider].backend)

    def value(self, axis: str) -> str:
        values = {
            "directml": self.directml,
            "ort": self.onnxruntime,
            "wheel": self.rest("adapter"),
            "adapter": self.adapter.index,
            "settings": self.settings,
        }
        return str(values.get(axis, self.size))

    def rest(self, axis: str) -> str:
        """The software that is held still while `axis` varies, in words."""
        runtime = f"onnxruntime {self.onnxruntime}" if self.onnxruntime else "your command"
        if self.provider != DIRECTML.key:
            provider = PROVIDERS[self.provider].name
        else:
            provider = f"DirectML {self.directml}" if self.directml else "the wheel's own DirectML"
        rest = {"directml": runtime, "ort": provider, "wheel": "both wheels"}
        return rest.get(axis, f"{provider} and {runtime}")


def heading_of(axis: str) -> str:
    """What the values of an axis are."""
    return _HEADINGS.get(axis) or axis.partition(":")[2] or axis.capitalize()


def has_releases(axis: str) -> bool:
    return axis in ("directml", "ort")
