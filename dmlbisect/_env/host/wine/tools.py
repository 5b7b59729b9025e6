"""The two system programs that the Wine host needs outside its own folder."""

import os
import shutil
import subprocess
import sys

from ...._util.errors import MachineError
from ...._util.text import one_line

_PACKAGES = {"bwrap": ["bubblewrap"], "mmdebstrap": ["mmdebstrap", "debian-archive-keyring"]}


def missing_packages(*programs: str) -> list[str]:
    """The system packages to install for `programs`. Raises if that can't be done from here."""
    packages = [name for p in programs if not shutil.which(p) for name in _PACKAGES[p]]
    if packages and not (shutil.which("apt-get") and (_is_root() or shutil.which("sudo"))):
        raise MachineError(
            f"The Wine host needs the system packages {' '.join(packages)}.\n"
            "Install them (on Debian or Ubuntu: apt-get install, as root), and run this again."
        )
    return packages


def install(packages: list[str]) -> None:
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    if not _is_root():
        apt = ["sudo", *([] if sys.stdin.isatty() else ["-n"]), *apt]
    # These stay in the terminal's session, where sudo can ask for a password.
    subprocess.run([*apt, "update"], capture_output=True, check=False)
    command = [*apt, "install", "-y", "--no-install-recommends", *packages]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise MachineError(
            f"apt-get could not install the Wine host's tools: {one_line(done.stderr)}\n"
            f"Run this yourself, then try again: sudo apt-get install {' '.join(packages)}"
        )


def _is_root() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0


def check_namespaces() -> None:
    command = ["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "--unshare-net", "true"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise MachineError(
            f"bubblewrap can't make a sandbox here: {one_line(done.stderr)}\n"
            "Allow user namespaces for this user, or run as root (in Docker, with --privileged)."
        )
