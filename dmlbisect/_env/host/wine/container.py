"""Build the bubblewrap command that enters the host's Debian root."""

import os
from collections.abc import Mapping
from pathlib import Path

WINE_LIB = "/usr/lib/x86_64-linux-gnu/wine"

_ENVIRONMENT = {
    "PATH": f"{WINE_LIB}:/usr/bin",
    "HOME": "/run",
    "USER": "wine",
    "LC_ALL": "C.UTF-8",
    "XDG_RUNTIME_DIR": "/run",
    "VK_DRIVER_FILES": "/usr/share/vulkan/icd.d/lvp_icd.json",
    "VKD3D_DEBUG": "warn",  # names the shaders that vkd3d refuses
    # Each session lists the adapters, which takes far longer through OpenGL. The ids are those
    # that Wine gives there, so stored trials keep their adapter.
    "WINE_D3D_CONFIG": "renderer=vulkan,VideoPciVendorID=0x10de,VideoPciDeviceID=0x06cd",
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mshtml,winedbg.exe,winemenubuilder.exe=",
}


def enter(
    root: Path,
    script: str,
    mounts: Mapping[str, Path],
    *,
    writable: bool = False,
    inherit: bool = False,
) -> list[str]:
    """Return a command that runs `script` offline. Its processes end with it or with dmlbisect."""
    command = ["bwrap", "--bind" if writable else "--ro-bind", str(root), "/"]
    command += ["--dev", "/dev", "--proc", "/proc", "--ro-bind", "/sys", "/sys"]
    command += ["--tmpfs", "/run", "--tmpfs", "/tmp", "--chdir", "/"]
    for inside, outside in mounts.items():
        command += ["--bind", os.fspath(outside), inside]
    command += ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--die-with-parent"]
    settings = [f"{name}={value}" for name, value in _ENVIRONMENT.items()]
    env = ["/usr/bin/env"] if inherit else ["/usr/bin/env", "-i"]
    return [*command, *env, *settings, "/bin/sh", "-c", script]
