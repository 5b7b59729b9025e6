"""NuGet packages of the real DLLs, with the size and the layout of DirectML 1.15.4's."""

import io
import random
import zipfile
import zlib
from pathlib import Path

SIZE = 193 << 20
_OTHERS = [
    f"bin/{platform}-win/DirectML{name}"
    for platform in ("arm", "arm64", "arm64ec", "x64", "x86")
    for name in (".Debug.dll", ".Debug.pdb", ".dll", ".lib", ".pdb")
] + ["bin/x64-linux/libdirectml.so", "bin/x64-xbox-scarlett-231000/DirectML.dll"]
_DLL = "bin/x64-win/DirectML.dll"


def padded(dll: Path) -> bytes:
    """The DLL is deflated, as it is there. The other members are noise."""
    content, buffer = dll.read_bytes(), io.BytesIO()
    share = (SIZE - len(zlib.compress(content))) // (len(_OTHERS) - 1)
    noise = random.Random(0).randbytes(share)
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("LICENSE.txt", "Terms.\n" * 1500, zipfile.ZIP_DEFLATED)
        for name in sorted(_OTHERS):
            if name == _DLL:
                archive.writestr(name, content, zipfile.ZIP_DEFLATED)
            else:
                archive.writestr(name, noise)
    return buffer.getvalue()
