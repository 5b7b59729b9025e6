"""Check for and install the two system programs that the Wine host needs."""

import os
import shutil
import subprocess
import sys

from ...._util import MachineError
from ...._util.text import one_line

_PACKAGES = {"bwrap": ["bubblewrap"], "mmdebstrap": ["mmdebstrap", "debian-archive-keyring"]}
_IS_ROOT = sys.platform == "linux" and os.geteuid() == 0


def missing_packages(*programs: str) -> list[str]:
    """Return the system packages that `programs` lack, and raise if apt-get can't be used."""
    packages = [name for p in programs if not shutil.which(p) for name in _PACKAGES[p]]
    if packages and not (shutil.which("apt-get") and (_IS_ROOT or shutil.which("sudo"))):
        raise MachineError(
            f"The Wine host needs the system packages {' '.join(packages)}.\n"
            "Install them (on Debian or Ubuntu: apt-get install, as root), and run this again."
        )
    return packages


def install(packages: list[str]) -> None:
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    if not _IS_ROOT:
        apt = ["sudo", *([] if sys.stdin.isatty() else ["-n"]), *apt]
    # These commands stay in the terminal's session, where sudo can ask for a password.
    subprocess.run([*apt, "update"], capture_output=True, check=False)
    command = [*apt, "install", "-y", "--no-install-recommends", *packages]
    advice = f"Run this yourself, then try again: sudo apt-get install {' '.join(packages)}"
    _run(command, "apt-get could not install the Wine host's tools", advice)


def check_namespaces() -> None:
    command = ["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "--unshare-net", "true"]
    advice = "Allow user namespaces for this user, or run as root (in Docker, with --privileged)."
    _run(command, "bubblewrap can't make a sandbox here", advice)


def _run(command: list[str], problem: str, advice: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise MachineError(f"{problem}: {one_line(done.stderr)}\n{advice}")
