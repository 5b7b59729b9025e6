"""A copy of the Wine host whose GPU can be given faults."""

import shutil
import subprocess
from pathlib import Path

from dmlbisect._env.host.wine import setup
from dmlbisect._env.host.wine.container import WINE_LIB, enter

from ..support import models

_DXGI = """@ stdcall CreateDXGIFactory(ptr ptr)
@ stdcall CreateDXGIFactory1(ptr ptr)
@ stdcall CreateDXGIFactory2(long ptr ptr)
"""


class FaultyHost:
    """`folder` is for DMLBISECT_WINE. It is made of links, and so lies on the host's disk.

    With `second`, it has another adapter: "TWO_GPUS" or "WARP".
    """

    def __init__(self, space, folder, *, second=None):
        self.folder, source = folder, folder / "source"
        subprocess.run(["cp", "-al", space.host.setup.folder, folder], check=True)
        source.mkdir()
        ours = Path(setup.__file__).parent
        text = Path(models.__file__).with_name("faulty_bridge.c").read_text()
        text = f'#define {second}\nconst char *second = "{second}";\n{text}' if second else text
        (source / "d3d12.c").write_text(text.replace('"d3d12.c"', '"/run/source/healthy.c"'))
        shutil.copyfile(ours / "d3d12.c", source / "healthy.c")
        first, rest = (ours / "d3d12.spec").read_text().split("\n", 1)
        (source / "d3d12.spec").write_text(f"{first} faulty_device\n{rest}")
        command = enter(folder / "root", setup._BRIDGE, {"/run/source": source}, writable=True)
        subprocess.run(command, check=True)
        if second:
            self._list_another(source, second)
        self.give()

    def _list_another(self, source, second):
        wines = self.folder / "root" / WINE_LIB.lstrip("/") / "x86_64-windows" / "dxgi.dll"
        # Without that mark, Wine loads the file itself, and not its DLL of the same name.
        copy = wines.read_bytes().replace(b"Wine builtin DLL", bytes(16), 1)
        (self.folder / "wine-dxgi.dll").write_bytes(copy)
        text = Path(models.__file__).with_name("two_gpus.c").read_text()
        (source / "dxgi.c").write_text(f"#define {second}\n{text}")
        (source / "dxgi.spec").write_text(_DXGI)
        script = setup._BRIDGE.replace("d3d12", "dxgi").replace("-lvkd3d -lvkd3d-shader -ldxgi", "")
        command = enter(self.folder / "root", script, {"/run/source": source}, writable=True)
        subprocess.run(command, check=True)

    def give(self, groups=0, memory=0, shaders=()):
        (self.folder / "faults").write_text(" ".join(map(str, (groups, memory, *shaders))))
