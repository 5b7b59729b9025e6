"""Read the sources, log-ins and proxy from the nuget.config files that apply to a folder."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import platformdirs

from ..._util import InputError, limits
from ..._util.text import decoded, one_line
from .dpapi import decrypt
from .http import Login


@dataclass
class NuGetConfig:
    """All keys are stored in lower case, since NuGet ignores their case."""

    sources: dict[str, str]
    disabled: dict[str, str] = field(default_factory=dict)
    credentials: dict[str, dict[str, str]] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def enabled(self) -> list[str]:
        off = {name for name, value in self.disabled.items() if value.lower() != "false"}
        return list(dict.fromkeys(at for name, at in self.sources.items() if name not in off))

    @property
    def proxy(self) -> str | None:
        if not (url := self.settings.get("http_proxy")):
            return None
        scheme, _, host = url.rpartition("://")
        user, secret = (self.settings.get(f"http_proxy.{key}") for key in ("user", "password"))
        password = decrypt(secret) if secret else None
        login = f"{quote(user, '')}:{quote(password, '')}@" if user and password else ""
        return f"{scheme or 'http'}://{login}{host}"

    def login_for(self, url: str) -> Login | None:
        variables = {name.lower(): value for name, value in os.environ.items()}
        for name in (name for name, at in self.sources.items() if at == url):
            pairs = variables.get(f"nugetpackagesourcecredentials_{name}", "").split(";")
            given = {k.strip().lower(): v.strip() for k, _, v in (p.partition("=") for p in pairs)}
            if given.get("password"):
                return given.get("username", ""), given["password"]
            stored = self.credentials.get(name, {})
            if password := stored.get("cleartextpassword") or decrypt(stored.get("password", "")):
                return stored.get("username", ""), password
        return None


def read_config(folder: Path, public_feed: str) -> NuGetConfig:
    config = NuGetConfig({"nuget.org": public_feed})
    for file in _files(folder):
        for section in _parse(file):
            match _tag(section):
                case "packagesources":
                    _apply(section, config.sources, file.parent)
                case "disabledpackagesources":
                    _apply(section, config.disabled)
                case "config":
                    _apply(section, config.settings)
                case "packagesourcecredentials":
                    _add_credentials(section, config.credentials)
    return config


def _files(folder: Path) -> Iterator[Path]:
    """Yield the files by rising priority: the machine's, the user's, then down to `folder`."""
    for root in filter(None, [os.environ.get("PROGRAMFILES(X86)")]):
        yield from _configs_in(Path(root, "NuGet", "Config"))
    yield from _configs_in(user_folder() / "config")
    for each in [user_folder(), *reversed(folder.parents), folder]:
        names = (each / name for name in ("nuget.config", "NuGet.config", "NuGet.Config"))
        yield from [file for file in names if os.path.isfile(file)][:1]


def _configs_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*") if file.suffix.lower() == ".config")


def user_folder() -> Path:
    if sys.platform == "win32":
        return platformdirs.user_config_path("NuGet", appauthor=False, roaming=True)
    return Path.home() / ".nuget" / "NuGet"


def _parse(file: Path) -> ElementTree.Element:
    advice = "Correct that file, or give --source pypi."
    limits.require_within(file, limits.SETTINGS_FILE, advice)
    try:
        # Editors change a file's encoding, and leave its declaration as it was.
        return ElementTree.fromstring(decoded(file.read_bytes()).strip() or "<configuration/>")
    except ElementTree.ParseError as error:
        problem = one_line(str(error))
        raise InputError(f"{file} is not well-formed XML ({problem}).\n{advice}") from None


def _tag(element: ElementTree.Element) -> str:
    name = element.tag.rpartition("}")[2]
    return re.sub(r"_x([0-9A-Fa-f]{4})_", lambda m: chr(int(m[1], 16)), name).lower()


def _apply(section: ElementTree.Element, entries: dict[str, str], base: Path | None = None) -> None:
    """Apply a section to `entries`. With a `base`, resolve values other than URLs against it."""
    for element in section:
        given = {name.lower(): value for name, value in element.attrib.items()}
        key = given.get("key", "").strip().lower()
        value = re.sub(r"%(\w+)%", lambda m: os.environ.get(m[1], m[0]), given.get("value", ""))
        if _tag(element) == "clear":
            entries.clear()
        elif _tag(element) == "remove":
            entries.pop(key, None)
        elif _tag(element) == "add" and base and (value := value.strip()):
            entries[key] = value if "://" in value else str(base / value.replace("\\", os.sep))
        elif _tag(element) == "add" and not base:
            entries[key] = value


def _add_credentials(section: ElementTree.Element, found: dict[str, dict[str, str]]) -> None:
    for element in section:
        if _tag(element) == "clear":
            found.clear()
        else:
            found[_tag(element)] = {}
            _apply(element, found[_tag(element)])
