"""Pass pip's index, proxy and certificates on to uv, which reads only its own settings."""

import configparser
import os
import re
import sys
from pathlib import Path

import platformdirs

from .._util import InputError, limits
from .._util.text import decoded, one_line


def index_environment() -> dict[str, str]:
    """Return the variables to add to uv's environment. uv's own settings win over pip's."""
    pips = _from_pip_files()

    def setting(key: str) -> str | None:
        return os.environ.get(f"PIP_{key.upper().replace('-', '_')}") or pips.get(key)

    def unless_set(name: str, value: str | None) -> dict[str, str]:
        theirs = os.environ.get(name) or os.environ.get(name.lower())
        return {name: value} if value and not theirs else {}

    found = {} if _uv_names_an_index() else unless_set("UV_DEFAULT_INDEX", setting("index-url"))
    found |= unless_set("HTTPS_PROXY", setting("proxy"))
    found |= unless_set("HTTP_PROXY", setting("proxy"))
    bundle = os.environ.get("REQUESTS_CA_BUNDLE")
    found |= unless_set("SSL_CERT_FILE", bundle or setting("cert"))
    return found | unless_set("UV_SYSTEM_CERTS", "1")


def _config_folders(program: str) -> list[Path]:
    """Return the folders of a program's settings, with the user's own folder last."""
    return [
        *([] if sys.platform == "win32" else [Path("/etc", program)]),
        platformdirs.site_config_path(program, appauthor=False),
        platformdirs.user_config_path(program, appauthor=False, roaming=True),
    ]


def _uv_names_an_index() -> bool:
    if any(map(os.environ.get, ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_CONFIG_FILE"))):
        return True
    files = [folder / "uv.toml" for folder in _config_folders("uv")]
    setting = re.compile(r"^\W*(index-url\s*=|default\s*=\s*true)", re.MULTILINE)
    return any(setting.search(_read(file)) for file in files)


def _from_pip_files() -> dict[str, str]:
    *system, user = _config_folders("pip")
    if sys.platform == "win32":
        name, folders = "pip.ini", [*system, Path.home() / "pip", user]
    else:
        name, folders = "pip.conf", [*system, Path("/etc"), Path.home() / ".pip", user]
    files = [folder / name for folder in (*folders, Path(sys.prefix))]
    if named := os.environ.get("PIP_CONFIG_FILE"):
        files = [] if named == os.devnull else [*files, Path(named)]
    settings = configparser.RawConfigParser(strict=False)
    settings.optionxform = lambda optionstr: optionstr.lower().replace("_", "-")  # type: ignore[method-assign]
    for file in files:
        try:
            settings.read_file(_read(file).splitlines(), file.name)
        except configparser.Error as error:
            raise InputError(
                f"pip's settings in {file} can't be read: {one_line(str(error))}\n"
                "Correct that file."
            ) from None
    sections = [settings[name] for name in ("global", "install") if name in settings]
    given = {key: value for each in sections for key, value in each.items() if value.strip()}
    return {k: (v.strip() if k == "cert" else v.split()[0]).strip("'\"") for k, v in given.items()}


def _read(file: Path) -> str:
    try:
        limits.require_within(file, limits.SETTINGS_FILE, "Correct that file.")
        return decoded(file.read_bytes())
    except OSError:
        return ""
