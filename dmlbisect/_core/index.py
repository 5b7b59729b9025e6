"""Passes pip's configured index on to uv, which reads only its own settings."""

import configparser
import os
import re
import sys
from pathlib import Path

import platformdirs

from .errors import InputError
from .text import one_line


def index_environment() -> dict[str, str]:
    """The variables to add to uv's environment. uv's own settings win over pip's."""
    if _uv_names_an_index():
        return {}
    url = os.environ.get("PIP_INDEX_URL") or _from_pip_files()
    return {"UV_DEFAULT_INDEX": url} if url else {}


def _config_folders(program: str) -> list[Path]:
    """System-wide first, then the user's."""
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


def _from_pip_files() -> str | None:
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
                "Correct that file, or set PIP_INDEX_URL."
            ) from None
    urls = [settings.get(section, "index-url", fallback="") for section in ("install", "global")]
    return next((url.split()[0].strip("'\"") for url in urls if url.strip()), None)


def _read(file: Path) -> str:
    try:
        data = file.read_bytes()
    except OSError:
        return ""
    # Windows PowerShell's ">" writes UTF-16.
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, errors="replace")
