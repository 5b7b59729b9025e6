"""Make .venv in this clone, once, and run dmlbisect, its tests, linters or benchmarks in it."""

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
OLDER = "3.12"  # onnxruntime's wheels come months after a new Python.

LINTERS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy", "--platform", "linux"),
    ("mypy", "--platform", "win32"),
)


def lacks_onnxruntime() -> bool:
    """Tell whether the index has onnxruntime for an older Python, and not for the one in .venv."""
    command = [str(PYTHON), "-m", "pip", "index", "versions", "--only-binary=:all:", "onnxruntime"]
    own, older = (
        subprocess.run([*command, *more], capture_output=True).returncode
        for more in ([], ["--python-version", OLDER])
    )
    return own != 0 and older == 0


def move_to_older_python() -> None:
    """Make .venv again from the older Python, which uv finds or downloads."""
    print(f"onnxruntime has no wheel for this Python yet, so .venv gets {OLDER}.", file=sys.stderr)
    uv = [str(PYTHON), "-m", "uv", "python"]
    find = [*uv, "find", "--system", "--no-project", OLDER]
    try:
        subprocess.check_call([str(PYTHON), "-m", "pip", "install", "--quiet", "uv"])
        if subprocess.run(find, capture_output=True).returncode:
            subprocess.check_call([*uv, "install", "--no-bin", OLDER], stdout=sys.stderr)
        older = subprocess.check_output(find, encoding="utf-8").strip()
        subprocess.check_call([older, "-m", "venv", "--clear", str(VENV)])
    except subprocess.CalledProcessError:
        print(f"Install Python {OLDER} from python.org, and run this again.", file=sys.stderr)
        sys.exit(3)


def install(extra: str) -> None:
    """Install the project with `extra`, unless that was done for this very pyproject.toml."""
    stamp = VENV / f"installed-{extra or 'base'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing dmlbisect and its libraries into {VENV} (about 300 MB).", file=sys.stderr)
    if not (PYTHON.exists() and any(VENV.glob("installed-*"))):
        venv.create(VENV, clear=True, with_pip=True, symlinks=sys.platform != "win32")
    project = f".[{extra}]" if extra else "."
    command = [str(PYTHON), "-m", "pip", "install", "--quiet", "--editable", project]
    failed = subprocess.call(command, cwd=ROOT, stdout=sys.stderr)
    if failed and lacks_onnxruntime():
        move_to_older_python()
        failed = subprocess.call(command, cwd=ROOT, stdout=sys.stderr)
    if failed:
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
