"""Takes the x64 DLL and its licence out of a NuGet package."""

import shutil
import zipfile
import zlib
from pathlib import Path

from .._core import limits
from .._core.text import size
from .source import Fetched, Unavailable

# Many members are named DirectML.dll, so the whole path has to match.
DLL_MEMBERS = ("bin/x64-win/DirectML.dll", "bin/x64/DirectML.dll")
LICENCE = "LICENSE.txt"


def unpack(package: Path, folder: Path, check: str = "crc32") -> Fetched:
    try:
        with zipfile.ZipFile(package) as archive:
            dll = _extract(archive, DLL_MEMBERS, folder / "DirectML.dll")
            licence = _extract(archive, (LICENCE,), folder / LICENCE)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Unavailable(f"the package is damaged ({error})") from None
    if not dll:
        raise Unavailable(f"the package has no {DLL_MEMBERS[0]}")
    return Fetched(dll, licence, check)


def _extract(archive: zipfile.ZipFile, names: tuple[str, ...], target: Path) -> Path | None:
    members = {m.filename.replace("\\", "/").lower(): m for m in archive.infolist()}
    member = next((members[name.lower()] for name in names if name.lower() in members), None)
    if member is None:
        return None
    if member.file_size > limits.PACKAGE_MEMBER:  # zipfile unpacks no more than is stated
        raise Unavailable(f"the package's {target.name} is over {size(limits.PACKAGE_MEMBER)}")
    with archive.open(member) as packed, target.open("wb") as file:
        shutil.copyfileobj(packed, file)
    return target
