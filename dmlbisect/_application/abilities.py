"""Which session options an application is able to pass."""

from dataclasses import dataclass

from .._util import Version
from .._worker.feeds import GRAPH_CAPTURE
from .session_options import SessionOptions

NODE_TAKES_ENTRIES = Version.parse("1.21")


@dataclass(frozen=True)
class Abilities:
    provider_options: bool = True
    entries: bool = True
    binding: bool = True  # and with it, any say in graph capture
    lock: bool = True

    def allow(self, wanted: SessionOptions) -> bool:
        needs_binding = wanted.shares_buffers or GRAPH_CAPTURE in dict(wanted.config)
        needs = (wanted.provider, wanted.config, needs_binding, wanted.lock)
        has = (self.provider_options, self.entries, self.binding, self.lock)
        return all(can or not need for need, can in zip(needs, has, strict=True))


def abilities_of(language: str | None, runtime: Version | None, *, by_name: bool) -> Abilities:
    """Only a provider that is added `by_name` reads its options."""
    if language != "JavaScript":
        return Abilities(provider_options=by_name)
    takes_entries = bool(runtime and runtime >= NODE_TAKES_ENTRIES)
    return Abilities(provider_options=False, entries=takes_entries, binding=False)
