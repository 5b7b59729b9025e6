"""Extract the x64 DLL and its licence from a NuGet package, or the DLL from a wheel."""

import re
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import IO
from zipfile import ZipFile, ZipInfo

from ..._util import limits
from ..._util.text import size
from .source import Fetched, Unavailable

# Many members are named DirectML.dll, so the whole path has to match.
DLL_MEMBERS = ("bin/x64-win/DirectML.dll", "bin/x64/DirectML.dll")
IN_A_WHEEL = re.compile(
    r".*(onnxruntime/capi|onnxruntime_genai|tensorflow_core/python)/directml(\.[0-9a-f]{8,})?\.dll"
)
LICENCE = "LICENSE.txt"
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def unpack(package: Path | IO[bytes], folder: Path, check: str = "crc32") -> Fetched:
    try:
        with ZipFile(package) as archive:
            dll, licence = dll_and_licence(archive)
            if not dll:
                raise Unavailable(f"the package has no {DLL_MEMBERS[0]}", final=True)
            file = _extract(archive, dll, folder / "DirectML.dll")
            terms = _extract(archive, licence, folder / LICENCE) if licence else None
    except DAMAGE as error:
        raise Unavailable(f"the package is damaged ({error})") from None
    return Fetched(file, terms, check)


def dll_and_licence(archive: ZipFile) -> list[ZipInfo | None]:
    members = {m.filename.replace("\\", "/").lower(): m for m in archive.infolist()}
    return [
        next((members[name.lower()] for name in names if name.lower() in members), None)
        for names in ((*DLL_MEMBERS, *filter(IN_A_WHEEL.fullmatch, members)), (LICENCE,))
    ]


def _extract(archive: ZipFile, member: ZipInfo, target: Path) -> Path:
    if member.file_size > limits.PACKAGE_MEMBER:  # zipfile unpacks no more than is stated
        why = f"the package's {target.name} is over {size(limits.PACKAGE_MEMBER)}"
        raise Unavailable(why, final=True)
    with archive.open(member) as packed, target.open("wb") as file:
        shutil.copyfileobj(packed, file)
    return target
