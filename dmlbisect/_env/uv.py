"""Resolve and install wheels with uv, through the user's package index."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .._util import MachineError, Version
from .._util.process import read_log, run_logged
from .._util.text import one_line
from .index import index_environment
from .providers import DIRECTML, WINDOWSML, Provider

WHEEL = DIRECTML.package
_TIME_LIMIT = 3600
_ONLY_RELEASED_WHEELS = ("--no-deps", "--only-binary", ":all:", "--prerelease", "disallow")


class NotOnIndex(MachineError):
    """The package index answered, but it has no matching wheel."""


@dataclass(frozen=True)
class Uv:
    home: Path
    scratch: Path
    offline: bool
    provider: Provider = DIRECTML

    def at(self, onnxruntime: Version) -> "Uv":
        """Return the uv that asks for the package which has this release."""
        return replace(self, provider=self.provider.at(onnxruntime))

    def newest(self, requirement: str, python: int) -> Version | None:
        """Return the newest release that meets `requirement` and has a wheel for 3.`python`."""
        wanted = self.provider.package + self._widened(requirement, "<=")
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            file = Path(folder, "wanted.txt")
            for attempt in dict.fromkeys([wanted, self._widened(wanted, "==")]):
                file.write_text(attempt)
                with suppress(NotOnIndex):
                    options = ("--no-header", *_ONLY_RELEASED_WHEELS, *self._target(python))
                    output = self.run("pip", "compile", *options, file)
                    match = re.search(rf"^{self.provider.package}==(\S+)", output, re.MULTILINE)
                    return Version.of_wheel(match[1]) if match else None
        return None

    def every(self, requirement: str, python: int) -> Iterator[Version]:
        """Yield the releases that meet `requirement`, newest first. uv can't list them at once."""
        found = self.newest(requirement, python)
        while found:
            yield found
            found = self.newest(f"{requirement},<{found}", python)

    def locate(self, requirement: str, python: int) -> str | None:
        """Return the URL of the wheel that meets `requirement`, or None if the index has none."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder, suppress(NotOnIndex):
            (file := Path(folder, "wanted.txt")).write_text(requirement)
            options = ("--format", "pylock.toml", *_ONLY_RELEASED_WHEELS, *self._target(python))
            output = self.run("pip", "compile", *options, file, what=requirement)
            return match[1] if (match := re.search(r'(?:url|path) = "(.+?\.whl)', output)) else None
        return None

    def unpack(self, requirements: Sequence[str], python: int, folder: Path) -> None:
        self.install(requirements, *self._target(python), "--target", folder)

    def unpack_with_needs(self, requirements: Sequence[str], python: int, folder: Path) -> None:
        """Install wheels together with all that they depend on."""
        options = ("--only-binary", ":all:", *self._target(python), "--target", str(folder))
        self.run("pip", "install", *options, *requirements, what="the libraries of a kit")

    def install(self, requirements: Sequence[str], *options: str | Path) -> None:
        """Install wheels, taking a post-release where the index lacks the release itself."""
        command = ("pip", "install", *_ONLY_RELEASED_WHEELS, *options)
        try:
            self.run(*command, *requirements)  # Only an exact version matches a yanked wheel.
        except NotOnIndex:
            self.run(*command, *(self._widened(each, "==") for each in requirements))

    def remove_from_cache(self, requirements: Sequence[str]) -> None:
        self.run("cache", "clean", *{re.split(r"[^\w-]", each)[0] for each in requirements})

    def run(self, *arguments: str | Path, what: str = "") -> str:
        """Run uv and return its output. An error names `what`, or else the provider's package."""
        from uv import find_uv_bin  # A kit has no uv, and never comes here.

        environment = {
            **os.environ,
            **index_environment(),
            "UV_CACHE_DIR": str(self.home / "uv"),
            "UV_PYTHON_INSTALL_DIR": str(self.home / "python"),
        }
        offline = ["--offline"] if self.offline else []
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder:
            log = Path(folder, "uv.log")
            command = [find_uv_bin(), *arguments, "--color", "never", *offline]
            code = run_logged(command, log, _TIME_LIMIT, environment)
            output = read_log(log)
        if code == 0:
            return output
        advice = "Check the network, and the package index that pip or uv is set to use."
        if "os error 448" in output:
            advice = (
                "Windows does not trust a link that uv makes for its Pythons, as happens under "
                "OneDrive. Install that Python from python.org, or give a --cache outside OneDrive."
            )
        elif arguments[0] == "venv":
            advice = (
                "uv downloads Pythons from GitHub, and not from the package index. Install that "
                "Python yourself, or name a mirror in UV_PYTHON_INSTALL_MIRROR."
            )
        elif self.offline:
            advice = "Run the same command once without --offline to fill the cache."
        kind = NotOnIndex if "No solution found" in output else MachineError
        said = one_line(output) or "it timed out"
        raise kind(f"uv could not get {what or self.provider.package}: {said}\n{advice}")

    def _target(self, python: int) -> list[str]:
        """Return uv's options to select Windows wheels for DirectML, and native ones otherwise."""
        for_directml = self.provider.key == DIRECTML.key
        windows = ["--python-platform", "x86_64-pc-windows-msvc"] if for_directml else []
        return ["--python", sys.executable, "--python-version", f"3.{python}", *windows]

    def _widened(self, requirement: str, operator: str) -> str:
        """Widen a clause such as "==1.24.4" or "<=1.24.4" so that it matches 1.24.4.post1 too.

        For onnxruntime-windowsml it also matches any fourth number, which is the time of a build.
        """

        def widen(clause: re.Match[str]) -> str:
            numbers = (*Version.parse(clause[1]).numbers, 0)
            *first, last = numbers[: 3 if self.provider is WINDOWSML else 4]
            top = f"<{Version((*first, last + 1))}"
            return f">={clause[1]},{top}" if operator == "==" else top

        return re.sub(rf"{operator}([\d.]+)(?=,|$)", widen, requirement)
