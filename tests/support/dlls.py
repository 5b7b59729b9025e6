"""Stand-in DLLs that have a real version resource, NuGet packages, and damaged real DLLs."""

import io
import struct
import zipfile

import pefile

X64, ARM64 = 0x8664, 0xAA64
LICENCE = b"The terms under which this DLL may be shipped.\n"


def _padded(data):
    return data + b"\0" * (-len(data) % 4)


def _block(key, value=b"", children=b"", text=False):
    body = _padded(b"\0" * 6 + f"{key}\0".encode("utf-16-le"))[6:] + _padded(value) + children
    return struct.pack("<3H", 6 + len(body), len(value) // (2 if text else 1), text) + body


def stand_in(version, name="DirectML.dll", machine=X64, mark=b""):
    """A DLL with no code. `mark` makes another file of the same version."""
    major, minor, patch, build = [*map(int, version.split("-")[0].split(".")), 0][:4]
    numbers = (major << 16 | minor, patch << 16 | build)
    fixed = struct.pack("<6I28x", 0xFEEF04BD, 0x10000, *numbers, *numbers)
    string = _block("OriginalFilename", f"{name}\0".encode("utf-16-le"), text=True)
    table = _block("040904b0", children=string, text=True)
    info = _block("VS_VERSION_INFO", fixed, _block("StringFileInfo", children=table, text=True))
    entries = ((16, 0x80000018), (1, 0x80000030), (0x409, 0x48))  # type, name, language
    tree = b"".join(struct.pack("<14xH2I", 1, *entry) for entry in entries)
    section = (tree + struct.pack("<2I8x", 0x1058, len(info)) + info + mark).ljust(0x400, b"\0")
    header = b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + b"PE\0\0"
    header += struct.pack("<2H12x2H", machine, 1, 240, 0x2022)
    header += struct.pack("<H22xQ2I16x2I44xI", 0x20B, 1 << 32, 0x1000, 0x200, 0x2000, 0x200, 16)
    header += struct.pack("<16x2I104x", 0x1000, len(section))
    header += struct.pack("<8s4I12xI", b".rsrc", 0x400, 0x1000, 0x400, 0x200, 0x40000040)
    return header.ljust(0x200, b"\0") + section


def package(dll, member="bin/x64-win/DirectML.dll", padding=0):
    """Like Microsoft's, it has other members of the same name before the one that counts."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("bin/arm64-win/DirectML.dll", stand_in("9.9.9", machine=ARM64))
        archive.writestr("bin/x64-xbox-scarlett-231000/DirectML.dll", stand_in("9.9.9"))
        archive.writestr(member, dll)
        archive.writestr("bin/x64-win/DirectML.pdb", bytes(padding))
        archive.writestr("LICENSE.txt", LICENCE)
    return buffer.getvalue()


def write_feed(folder, dlls):
    """A flat folder feed of `dlls`, which maps versions to contents."""
    folder.mkdir(parents=True, exist_ok=True)
    for version, dll in dlls.items():
        (folder / f"Microsoft.AI.DirectML.{version}.nupkg").write_bytes(package(dll))
    return folder


def without_device(dll):
    """A real DLL whose DMLCreateDevice1 returns 887A0004, as on a GPU that it doesn't support."""
    image = pefile.PE(data=dll, fast_load=True)
    image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_EXPORT"]])
    (create,) = (symbol for symbol in image.DIRECTORY_ENTRY_EXPORT.symbols if symbol.ordinal == 2)
    at, code = (
        image.get_offset_from_rva(create.address),
        struct.pack("<BIB", 0xB8, 0x887A0004, 0xC3),
    )
    return dll[:at] + code + dll[at + len(code) :]


def unloadable(dll):
    """A real DLL of the right size and version that imports a library which does not exist."""
    image = pefile.PE(data=dll, fast_load=True)
    image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
    at = image.get_offset_from_rva(image.DIRECTORY_ENTRY_IMPORT[0].struct.Name)
    return dll[:at] + b"no.dll\0" + dll[at + 7 :]
