"""A customer's machine: a new Wine prefix with no Python, no cache and no network."""

import json
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

from dmlbisect._env.host.wine.container import enter

FOLDER = "Vérification (carte & pilote)"
_SCRIPT = """export WINEPREFIX=/run/prefix DISPLAY=:0 {variables}
mkdir -p /tmp/.X11-unix && mkfifo /run/display
Xvfb :0 -nolisten tcp -noreset -displayfd 3 3>/run/display >/dev/null 2>&1 &
read -r display </run/display
[ ! -f /run/setup/amx/amx.so ] || export LD_PRELOAD=/run/setup/amx/amx.so
wineserver -p && wine cmd /c exit >/dev/null 2>&1
cd {folder} && echo started && VKD3D_DEBUG=none wine {arguments}
"""


class Customer:
    """`host` is the folder of a Wine host. With `gpu`, Wine reports that vendor and device."""

    def __init__(self, host, folder, gpu=None):
        self._root, self._prefix, self._setup = host / "root", folder / "prefix", folder / "setup"
        self._gpu = gpu
        self.desktop = self._prefix / "drive_c" / "Desktop"
        self.folder = self.desktop / FOLDER
        self.folder.mkdir(parents=True)
        self._setup.mkdir()
        windows = host / "prefix" / "drive_c" / "windows"
        shutil.copytree(windows, self._prefix / "drive_c" / "windows", copy_function=_linked)
        for name in ("users/wine/AppData/Local/Temp", "users/wine/Temp"):
            (self._prefix / "drive_c" / name).mkdir(parents=True)
        for registry in (host / "prefix").glob("*.reg"):
            shutil.copyfile(registry, self._prefix / registry.name)
        (self._prefix / ".update-timestamp").write_text("disable")
        (self._prefix / "dosdevices").mkdir()
        (self._prefix / "dosdevices" / "c:").symlink_to("../drive_c")
        for name in ("faults", "amx", "wine-dxgi.dll"):
            if (host / name).exists():
                subprocess.run(["cp", "-r", host / name, self._setup], check=True)
        self.system = self._prefix / "drive_c" / "windows" / "system32"
        self.result = self.folder / "dmlbisect-result.zip"

    def unzip(self, kit, inside="."):
        with zipfile.ZipFile(kit) as archive:
            archive.extractall(self.folder / inside)
        return self

    def start(self, *arguments, read_only=False, program=("cmd", "/c", "check.cmd")):
        inside = Path("/run/prefix", self.folder.relative_to(self._prefix))
        ids = self._gpu and "VideoPciVendorID={:#x},VideoPciDeviceID={:#x}".format(*self._gpu)
        variables = f"WINE_D3D_CONFIG=renderer=vulkan,{ids}" if ids else ""
        words = {
            "folder": shlex.quote(str(inside)),
            "arguments": shlex.join([*program, *arguments]),
        }
        script = _SCRIPT.format(variables=variables, **words)
        command = enter(
            self._root, script, {"/run/prefix": self._prefix, "/run/setup": self._setup}
        )
        if read_only:
            at = command.index("--unshare-pid")
            command[at:at] = ["--ro-bind", str(self.folder), str(inside)]
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        return subprocess.Popen(command, encoding="utf-8", errors="replace", **pipes)

    def double_click(self, *arguments, code=0, timeout=900, **options):
        process = self.start(*arguments, **options)
        try:
            said = process.communicate(timeout=timeout)[0]
        finally:
            process.kill()
        assert process.returncode == code, said
        return said

    def run(self, *program):
        """Runs a program in the folder, and returns what it printed. Node can't write to a pipe."""
        (self.folder / "run.cmd").write_text(f"@{' '.join(program)} >said.txt 2>&1\r\n")
        try:
            self.double_click(program=("cmd", "/c", "run.cmd"))
        finally:
            print(said := (self.folder / "said.txt").read_text(errors="replace"))
        return said

    @property
    def found(self):
        with zipfile.ZipFile(self.result) as archive:
            return json.loads(archive.read("result.json"))

    @property
    def policy(self):
        return json.loads((self.folder / "gpu-policy.json").read_text())


def _linked(source, target):
    """Windows' own files are only read."""
    try:
        Path(target).hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)
