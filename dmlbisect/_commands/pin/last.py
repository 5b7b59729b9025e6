"""Remembers where each pin file's pin was made, since that file names no path of this machine."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..._env.cache.cache import Cache
from ..._env.places import Places
from ..._formats.pinfile import DEFAULT_NAME
from ..._util import files


def remember(places: Places, pin_file: Path) -> None:
    """No place is remembered for a pin in the setup that is found with no flag."""
    place = places.python or places.app_dir
    found = Path(shutil.which(place) or place) if place and places.python else place
    files.write(_note(places, pin_file), os.fsencode(found.absolute()) if found else b"")


def as_last_pinned(places: Places, pin_file: Path | None) -> Places:
    with suppress(OSError):
        text = os.fsdecode(_note(places, pin_file or DEFAULT_NAME).read_bytes())
        if text and (place := Path(text)).exists() and not (places.python or places.app_dir):
            return (
                replace(places, app_dir=place) if place.is_dir() else replace(places, python=place)
            )
    return places


def _note(places: Places, pin_file: Path) -> Path:
    name = files.text_digest(pin_file.resolve())
    return Cache.at(places.cache).writable().home / "pins" / f"{name}.place"
