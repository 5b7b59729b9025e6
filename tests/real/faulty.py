"""A copy of the Wine host whose GPU can be given faults."""

import shutil
import subprocess
from pathlib import Path

from dmlbisect._env.host.wine import setup
from dmlbisect._env.host.wine.container import enter

from ..support import models


class FaultyHost:
    """`folder` is for DMLBISECT_WINE. It is made of links, and so lies on the host's disk."""

    def __init__(self, space, folder):
        self.folder, source = folder, folder / "source"
        subprocess.run(["cp", "-al", space.host.setup.folder, folder], check=True)
        source.mkdir()
        ours = Path(setup.__file__).parent
        text = Path(models.__file__).with_name("faulty_bridge.c").read_text()
        (source / "d3d12.c").write_text(text.replace('"d3d12.c"', '"/run/source/healthy.c"'))
        shutil.copyfile(ours / "d3d12.c", source / "healthy.c")
        first, rest = (ours / "d3d12.spec").read_text().split("\n", 1)
        (source / "d3d12.spec").write_text(f"{first} faulty_device\n{rest}")
        command = enter(folder / "root", setup._BRIDGE, {"/run/source": source}, writable=True)
        subprocess.run(command, check=True)
        self.give()

    def give(self, groups=0, memory=0, shaders=()):
        (self.folder / "faults").write_text(" ".join(map(str, (groups, memory, *shaders))))
