"""A user's own environment: a Windows Python with onnxruntime-directml, and not dmlbisect."""

import shutil
import sys

from dmlbisect._util import files
from dmlbisect._util.version import Version


class Environment:
    def __init__(self, space, folder, wheel="1.24.4"):
        self._space, self._folder = space, folder
        self._site = folder / "Lib" / "site-packages"
        self.dll = self._site / "onnxruntime" / "capi" / "DirectML.dll"
        if own := space.host.own_python(range(11, 12)):
            shutil.copytree(own[1].parent, folder, copy_function=files.link_or_copy)
            self.python, self._minor = folder / "python.exe", 11
        else:
            space.uv.run("venv", "--no-project", "--python", sys.executable, folder)
            self.python, self._minor = folder / "Scripts" / "python.exe", sys.version_info.minor
        self.install(wheel)

    def install(self, wheel):
        numpy = "numpy<2" if self._minor < 13 else "numpy"
        uv = self._space.uv.at(Version.parse(wheel))
        wanted = ["--reinstall", f"{uv.provider.package}=={wheel}", numpy]
        uv.unpack(wanted, self._minor, self._site)

    def run(self, script, *arguments):
        """Returns the exit code and the output."""
        host, log = self._space.host, self._folder.with_suffix(".log")
        words = [
            word if isinstance(word, str) else host.path(word) for word in (script, *arguments)
        ]
        code = (child := host.spawn(self.python, words, log)).wait(300)
        child.end()
        host.close()
        return code, log.read_text(errors="replace")
