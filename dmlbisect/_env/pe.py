"""Read a DLL's version and headers without loading it."""

import hashlib
import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pefile

from .._util import Version

_HEADER_BYTES = 1 << 14
_SECURITY = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_SECURITY"]
_EXPORTS = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_EXPORT"]
_IMPORTS = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]


class UnusableDll(Exception):
    """The message completes the sentence "The file ..."."""


def dll_version(path: Path, name: str = "DirectML") -> Version:
    """Return the version of a complete x64 build of the library `name`, or raise UnusableDll."""
    data = path.read_bytes()
    try:
        image = pefile.PE(data=data, fast_load=True)
    except pefile.PEFormatError:
        raise UnusableDll("is truncated, or is not a Windows DLL") from None
    if image.FILE_HEADER.Machine != pefile.MACHINE_TYPE["IMAGE_FILE_MACHINE_AMD64"]:
        raise UnusableDll("is not built for x64")
    ends = [section.PointerToRawData + section.SizeOfRawData for section in image.sections]
    for signature in image.OPTIONAL_HEADER.DATA_DIRECTORY[_SECURITY : _SECURITY + 1]:
        ends.append(signature.VirtualAddress + signature.Size)  # This address is a file offset.
    if (end := max(ends, default=0)) > len(data):
        raise UnusableDll(f"is truncated: it has {len(data)} of {end} bytes")
    image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_RESOURCE"]])
    if not getattr(image, "VS_FIXEDFILEINFO", None):
        raise UnusableDll("has no version resource")
    original = _original_name(image)
    if original and original.lower() != f"{name.lower()}.dll":
        raise UnusableDll(f"is {original!r}, not {name}.dll")
    fixed = image.VS_FIXEDFILEINFO[0]
    numbers = (*divmod(fixed.FileVersionMS, 0x10000), *divmod(fixed.FileVersionLS, 0x10000))
    return Version.parse(".".join(map(str, numbers)))


def machine_of(path: Path) -> str | None:
    try:
        image = pefile.PE(data=path.read_bytes(), fast_load=True)
    except pefile.PEFormatError:
        return None
    name = str(pefile.MACHINE_TYPE.get(image.FILE_HEADER.Machine, "unknown")).rpartition("_")[2]
    return {"AMD64": "x64", "I386": "x86"}.get(name, name)


def has_export(path: Path, name: str) -> bool:
    """Tell whether a DLL exports a function, without reading the whole of a large one."""
    with suppress(OSError, ValueError, IndexError, pefile.PEFormatError), _image(path) as image:
        table = image.OPTIONAL_HEADER.DATA_DIRECTORY[_EXPORTS]
        return f"\0{name}\0".encode() in image.get_data(table.VirtualAddress, table.Size or 1)
    return False


def exports_of(path: Path) -> dict[int, str]:
    """Return the name of each function that a DLL exports, by its ordinal."""
    with _image(path) as image:
        image.parse_data_directories([_EXPORTS])
        table = getattr(image, "DIRECTORY_ENTRY_EXPORT", None)
        return {s.ordinal: s.name.decode() for s in (table.symbols if table else ()) if s.name}


def imports_of(path: Path) -> list[str]:
    """Return the names of the DLLs that Windows loads together with this file, in lower case."""
    with suppress(ValueError, pefile.PEFormatError), _image(path) as image:
        image.parse_data_directories([_IMPORTS], import_dllnames_only=True)
        return [each.dll.decode().lower() for each in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
    return []


@contextmanager
def _image(path: Path) -> Iterator[pefile.PE]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield pefile.PE(data=data, fast_load=True)


def code_digest(path: Path) -> str:
    """Hash a DLL without its signature and checksum, since Microsoft signs each copy anew."""
    with path.open("rb") as file:
        image = pefile.PE(data=file.read(_HEADER_BYTES), fast_load=True)
        file.seek(0)
        file.readinto(data := bytearray(path.stat().st_size))
    signature = image.OPTIONAL_HEADER.DATA_DIRECTORY[_SECURITY]
    if signature.Size:
        del data[signature.VirtualAddress : signature.VirtualAddress + signature.Size]
    checksum = image.OPTIONAL_HEADER.get_field_absolute_offset("CheckSum")
    for start, size in ((checksum, 4), (signature.get_file_offset(), 8)):
        data[start : start + size] = bytes(size)
    return hashlib.sha256(data).hexdigest()


def _original_name(image: pefile.PE) -> str:
    for blocks in getattr(image, "FileInfo", []):
        for block in blocks:
            for table in getattr(block, "StringTable", []):
                return str(table.entries.get(b"OriginalFilename", b"").decode(errors="replace"))
    return ""


def is_signed(path: Path) -> bool:
    with suppress(ValueError, IndexError, pefile.PEFormatError), _image(path) as image:
        return bool(image.OPTIONAL_HEADER.DATA_DIRECTORY[_SECURITY].Size)
    return False
