"""What one command holds open: the cache, its scratch folder, the network and the host."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

from .._model.model import Model
from .._model.variants import Variants
from .._util import MachineError, Progress
from .cache.cache import Cache
from .cache.dlls import DllStore
from .host.choice import host_folder, host_for_this_machine
from .host.host import Host, HostFacts
from .host.native import KitHost
from .places import Places
from .providers import DIRECTML, Provider
from .sandbox.sandbox import Sandboxes
from .sources.ahead import Prefetcher
from .sources.catalog import Catalog
from .sources.http import Http
from .uv import Uv


class Workspace:
    def __init__(
        self, places: Places, progress: Progress, stack: ExitStack, provider: Provider
    ) -> None:
        self.provider, self.places, self.progress = provider, places, progress
        self.cache = Cache.at(places.cache).writable()
        if self.cache.root != Cache.at(places.cache).root:
            why = "The cache is read-only, or its path too long"
            progress.say(f"{why}, so what is new goes into {self.cache.root}.")
        if places.packed:
            self.cache = Cache(self.cache.root, Cache(places.packed))
        self.scratch: Path = stack.enter_context(self.cache.in_use())
        self.store = DllStore(self.cache)
        self.uv = Uv(self.cache.home, self.scratch, places.offline, provider)
        self.http = stack.enter_context(closing(Http(progress)))
        self._stack = stack
        self._prefetchers: dict[Catalog, Prefetcher] = {}
        self._variants: dict[str, Variants] = {}

    @cached_property
    def host(self) -> Host:
        if self.places.packed:
            return KitHost()
        homes, offline = self.cache.homes, self.places.offline
        home = next((home for home in homes if host_folder(home).is_dir()), self.cache.home)
        host = host_for_this_machine(home, offline, self.progress, self.provider)
        return self._stack.enter_context(closing(host))

    @cached_property
    def host_facts(self) -> HostFacts:
        """Set the host up if that has not been done, and describe it."""
        return self.host.prepare()

    def on_close(self, callback: Callable[[], object]) -> None:
        self._stack.callback(callback)

    def prefetcher(self, catalog: Catalog) -> Prefetcher:
        if catalog not in self._prefetchers:
            self._prefetchers[catalog] = self._stack.enter_context(closing(Prefetcher(catalog)))
            self._stack.callback(self.http.close)  # This runs first, and cuts a download short.
        return self._prefetchers[catalog]

    def variants(self, model: Model) -> Variants:
        key = f"{model.sha256} {model.path}"
        return self._variants.setdefault(key, Variants(model, self.scratch))

    def prepare_host(self) -> HostFacts:
        """Set the host up, for a caller that has no use for its description."""
        return self.host_facts

    @cached_property
    def sandboxes(self) -> Sandboxes:
        return Sandboxes(self.cache, self.uv, self.host, self.progress)


@contextmanager
def open_workspace(
    places: Places, progress: Progress, provider: Provider = DIRECTML
) -> Iterator[Workspace]:
    with file_errors_explained(Cache.at(places.cache).root), ExitStack() as stack:
        yield Workspace(places, progress, stack, provider)


@contextmanager
def file_errors_explained(usual: Path | None = None) -> Iterator[None]:
    """Turn an OSError into a message. A full disk that names no file is that of `usual`."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOSPC:
            named = error.filename2 or error.filename
            raise MachineError(
                f"The disk that holds {Path(named).parent if named else usual or Path.cwd()} is "
                f"full: {error.strerror}.\nMake room there, then run the same command again to go "
                "on from here."
            ) from error
        where = f" ({error.filename})" if error.filename else ""
        raise MachineError(
            f"A file could not be read or written: {error.strerror or error}{where}.\n"
            "Check free space and rights, then run the same command again to go on from here."
        ) from error
