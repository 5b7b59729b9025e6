"""Makes .venv in this clone, once, and runs dmlbisect, its tests, linters or benchmarks in it."""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

LINTERS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy", "--platform", "linux"),
    ("mypy", "--platform", "win32"),
)


def install(extra: str) -> None:
    """Installs the project with `extra`, unless that was done for this very pyproject.toml."""
    stamp = VENV / f"installed-{extra or 'base'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing dmlbisect and its libraries into {VENV} (about 300 MB).", file=sys.stderr)
    if not (PYTHON.exists() and any(VENV.glob("installed-*"))):
        venv.create(VENV, clear=True, with_pip=True, symlinks=sys.platform != "win32")
    project = f".[{extra}]" if extra else "."
    command = [str(PYTHON), "-m", "pip", "install", "--quiet", "--editable", project]
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        print("pip failed, as shown above. Check the network and run this again.", file=sys.stderr)
        sys.exit(3)
    stamp.write_text(wanted)


def hand_over(module: str, arguments: list[str]) -> int:
    command = [str(PYTHON), "-m", module, *arguments]
    if sys.platform != "win32":
        os.execv(PYTHON, command)
    # Ctrl-C reaches the child too, which cleans up and gives the exit code.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["lint"]:
        install("lint")
        return max(subprocess.call([PYTHON, "-m", *linter], cwd=ROOT) for linter in LINTERS)
    if arguments[:1] == ["test"]:
        install("test")
        # The tests start dmlbisect hundreds of times, and it should be compiled only once.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.chdir(ROOT)
        return hand_over("pytest", arguments[1:])
    if arguments[:1] == ["bench"]:
        install("bench")
        os.chdir(ROOT)
        return hand_over("benchmarks", arguments[1:])
    install("")
    return hand_over("dmlbisect", arguments)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
