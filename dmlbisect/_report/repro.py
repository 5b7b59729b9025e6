"""Runs an ONNX model on the CPU and on an execution provider, and compares the outputs.

    python repro.py [--model model.onnx] [--inputs inputs.npz] [--dll path/to/DirectML.dll]

Needs onnxruntime and NumPy. --dll goes into a temporary copy of onnxruntime, so the
installed one is never changed. Exits with 1 on the fault, 0 without it, 2 for a wrong call, and
125 if the run shows nothing, as when another DLL was loaded or the CPU did all the work.
"""

from __future__ import annotations

import argparse
import ctypes
import hashlib
import importlib.util
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import timeit
import traceback
from functools import partial
from pathlib import Path
from typing import Any

from .._worker.feeds import outputs_of
from .._worker.limits import misfits
from .._worker.nvidia import load_libraries
from .._worker.opening import CUDA, DIRECTML, FellBack, describe, open_session, release_newer
from .._worker.repeats import Repeats, has_repeats, rounds_of
from .._worker.state import next_state, shared_pairs

# RUN holds the fault and the measured limits. An output is wrong if more than "allowed" of
# its elements fail numpy.isclose with "rtol" and "atol". "id" starts the SHA-256 of its name.
# With "carry", the inputs are steps, and each side feeds its own outputs of state back.
RUN: dict[str, Any] = {}

GOOD, FAULT, UNTESTABLE = 0, 1, 125


def name_id(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def is_wrong(actual: Any, expected: Any, limit: dict[str, Any]) -> bool:
    if actual is None or actual.shape != expected.shape:
        return True
    if actual.dtype != expected.dtype and actual.dtype.kind + expected.dtype.kind != "UU":
        return True
    if limit.get("cache") and expected.ndim == 4:  # The CPU leaves zeros in the unused rows.
        import numpy as np

        used = np.flip(np.logical_or.accumulate(np.flip(expected.any((1, 3)), 1), 1), 1)
        actual = np.where(used[:, None, :, None], actual, expected)
    return bool(misfits(actual, expected, limit) > limit["allowed"])


def loaded_dlls() -> list[str]:
    """Return the path of each DirectML.dll in this process."""
    if sys.platform != "win32":
        return []
    kernel, handles, used = ctypes.WinDLL("kernel32"), (ctypes.c_void_p * 4096)(), ctypes.c_uint32()
    kernel.K32EnumProcessModules(ctypes.c_void_p(-1), handles, 8 * 4096, ctypes.byref(used))
    name, paths = ctypes.create_unicode_buffer(32768), []
    for handle in handles[: used.value // 8]:
        if kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name)):
            paths.append(name.value)
    return [path for path in paths if Path(path).name.lower() == "directml.dll"]


def describe_dll(path: str | Path) -> str:
    data = Path(path).read_bytes()
    start = data.rfind(b"\xbd\x04\xef\xfe\0\0\1\0")  # the version resource
    minor, major, _, patch = struct.unpack_from("<4H", data, start + 8) if start > 0 else "????"
    return f"DirectML {major}.{minor}.{patch}, SHA-256 {hashlib.sha256(data).hexdigest()}"


def infer(job: dict[str, Any]) -> None:
    """Run the model in this child process, and save the results in the current folder."""
    state: dict[str, Any] = {}

    def note(**facts: Any) -> None:
        state.update(facts, dlls=loaded_dlls())
        Path("state.json").write_text(json.dumps(state))

    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetErrorMode(0x8003)  # a crash shows no dialog
    sys.path[:] = job["path"]
    import numpy as np
    import onnxruntime

    if (backend := job["backend"]) == CUDA:
        load_libraries(Path(onnxruntime.__file__).parents[1])
    try:
        note(version=onnxruntime.__version__)
        settings = {**job["settings"], "backend": backend, "adapter": job["adapter"]}
        plain = {name: settings[name] for name in ("config", "provider", "backend")}
        open_session(bytes.fromhex(job["probe"]), job["adapter"], plain)
        note(started=True)  # The DLL is loaded, and has made its device.
        session = open_session(job["model"], job["adapter"], settings, profile=True)
        release_newer(job["adapter"], settings)
        way = settings, shared_pairs(session, settings)
        ids = {name_id(e.name): e.name for e in (*session.get_inputs(), *session.get_outputs())}
        carry = {ids[a]: ids[b] for a, b in job["carry"].items() if a in ids and b in ids}
        kept: list[dict[str, Any]] = [{}, {}]
        feeds = []
        for number, file in enumerate(job["inputs"] or [None]):
            # On Windows, zipfile turns each backslash in a name into a slash.
            names = {each.name.replace("\\", "/"): each.name for each in session.get_inputs()}
            feed = {names.get(k, k): v for k, v in (np.load(file) if file else {}).items()}
            feeds.append(feed)
            for again in range(2):  # some faults show only on the second run
                outputs = outputs_of(session, {**feed, **kept[again]}, *way)
                kept[again].update(next_state(outputs, carry))
                for name, array in outputs.items():
                    np.save(f"{number}-{name_id(name)}-{again}.npy", array)
        profile = Path(session.end_profiling()).read_text("utf-8", "replace")
        events = [e for e in profile.split('"cat"') if not re.search('"op_name" ?: ?"Memcpy', e)]
        if RUN["fault"] == "slow":
            run = partial(outputs_of, session, feed, *way)
            note(seconds=min(timeit.repeat(run, number=1, repeat=9)))
        if has_repeats(settings):

            def one_round(own: Any) -> Any:
                carried: dict[str, Any] = {}
                for each in feeds:
                    yield (given := outputs_of(own, {**each, **carried}, *way))
                    carried.update(next_state(given, carry))

            another = partial(open_session, job["model"], job["adapter"], settings)
            repeats = Repeats(len(feeds), settings)
            repeats.run(rounds_of(one_round, session, another, settings), lambda: None)
            for number, variants in repeats.variants.items():
                for again, (outputs, _) in enumerate(variants, 2):
                    for name, array in outputs.items():
                        np.save(f"{number}-{name_id(name)}-{again}.npy", array)
        note(done=True, used=any(re.search(f'"provider" ?: ?"{backend}"', e) for e in events))
    except FellBack as error:
        note(error=str(error), started=False)
    except Exception as error:
        note(error=describe(error))
    os._exit(0)


def in_child(folder: Path, timeout: float, **job: Any) -> dict[str, Any]:
    folder.mkdir()
    command = [sys.executable, str(Path(__file__).resolve()), "--child", json.dumps(job)]
    try:
        ending = {"code": subprocess.run(command, cwd=folder, timeout=timeout).returncode}
    except subprocess.TimeoutExpired:
        ending = {"hung": True}
    state = folder / "state.json"
    return {**(json.loads(state.read_text()) if state.exists() else {}), **ending}


def wrong_outputs(limits: list[dict[str, Any]], cpu: Path, gpu: Path) -> list[str]:
    import numpy as np

    found, unsteady, compared = [], [], 0
    for limit in limits:
        stem = f"{limit['inputs']}-{limit['id']}"
        if not (cpu / f"{stem}-0.npy").exists():
            continue
        expected, compared = np.load(cpu / f"{stem}-0.npy"), compared + 1
        if is_wrong(np.load(cpu / f"{stem}-1.npy"), expected, limit):
            unsteady.append(limit["output"])
            continue
        for file in sorted({gpu / f"{stem}-0.npy", gpu / f"{stem}-1.npy", *gpu.glob(f"{stem}-*")}):
            actual: Any = np.load(file) if file.exists() else None
            if is_wrong(actual, expected, limit):
                size = "in shape or type"
                numeric = actual is not None and actual.dtype.kind != "U"
                if numeric and actual.shape == expected.shape:
                    size = f"by up to {np.abs(actual.astype(float) - expected).max(initial=0):.3g}"
                found.append(f"output {limit['output']!r} differs from the CPU's {size}")
                break
    if not compared:
        raise LookupError("the model has none of the outputs that this script has limits for")
    if unsteady and not found:
        raise LookupError(f"output {unsteady[0]!r} is random, so run the small model of `explain`")
    return found


def verdict(state: dict[str, Any], dll: Path, limits: Any, folder: Path) -> tuple[str, str]:
    for path in state.get("dlls", []):
        print(f"Loaded {describe_dll(path)}, from {path}")
    if not state.get("started"):
        return "untestable", f"the provider failed (try --adapter): {state.get('error', state)}"
    loaded = {describe_dll(path) for path in state["dlls"]}
    if RUN["backend"] == DIRECTML and loaded != {describe_dll(dll)}:
        return "untestable", f"the only loaded DLL should have been {describe_dll(dll)}"
    if "error" in state:
        return "error", state["error"]
    if not state.get("done"):
        return ("hang", "timed out") if state.get("hung") else ("crash", f"exit {state['code']:#x}")
    if not state["used"]:
        return "untestable", f"no node ran on {RUN['backend']}"
    if "seconds" in state:
        print(f"One run takes {state['seconds'] * 1000:.3g} ms.")
    try:
        wrong = wrong_outputs(limits, folder / "cpu", folder / "gpu")
    except LookupError as lack:
        return "untestable", str(lack)
    return ("wrong", "; ".join(wrong)) if wrong else ("good", "the outputs agree with the CPU's")


def with_dll(package: Path, dll: Path | None, site: Path) -> list[str]:
    """Copy onnxruntime with `dll` into `site`, and return the folders to put first on sys.path."""
    if not dll:
        return []
    shutil.copytree(package, site / "onnxruntime", ignore=shutil.ignore_patterns("DirectML.dll"))
    shutil.copyfile(dll, site / "onnxruntime" / "capi" / "DirectML.dll")
    return [str(site)]


def main() -> int:
    here = Path(__file__).resolve().parent
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--model", type=Path, default=here / RUN["cases"][0]["model"])
    parser.add_argument("--inputs", type=Path, action="append", help="one .npz for each input set")
    parser.add_argument("--dll", type=Path, help="the default is onnxruntime's own DLL")
    parser.add_argument("--good-dll", type=Path, help="a DLL to use as reference, not the CPU")
    parser.add_argument("--adapter", type=int, default=RUN["adapter"], help="the GPU's index")
    parser.add_argument("--settings", choices=RUN["settings"], default=next(iter(RUN["settings"])))
    parser.add_argument("--timeout", type=float, default=RUN["timeout"], help="in seconds")
    given = parser.parse_args()
    case = RUN["cases"][-1]  # the whole model's limits, unless the hash is the small model's
    if given.model.is_file() and given.model.stat().st_size < 1 << 24:
        sha256 = hashlib.sha256(given.model.read_bytes()).hexdigest()
        case = next((each for each in RUN["cases"] if each.get("sha256") == sha256), case)
    inputs = given.inputs or [here / name for name in case["inputs"]]
    named = {"--model": [given.model], "--inputs": inputs, "--dll": [given.dll]}
    for flag, paths in {**named, "--good-dll": [given.good_dll]}.items():
        for path in paths:
            if path and not path.is_file():
                parser.exit(2, f"There is no file {path}. Name it with {flag}.\n")
    spec = importlib.util.find_spec("onnxruntime")
    if not (spec and spec.origin):
        parser.exit(2, f"onnxruntime is not installed. Run: {RUN['install']}\n")
    package, folder = Path(spec.origin).parent, Path(tempfile.mkdtemp())
    try:
        path = [os.path.abspath(entry) for entry in sys.path]
        job = {"model": str(given.model.absolute()), "probe": RUN["probe"]}
        job["carry"] = case.get("carry", {})
        job["inputs"] = [str(file.absolute()) for file in inputs]
        job["adapter"], limit = given.adapter, max(given.timeout, 3600)
        backend = RUN["backend"] if given.good_dll else "CPUExecutionProvider"
        there = with_dll(package, given.good_dll, folder / "good") + path
        # Without x64quantprecision, CPUs may overflow in 8-bit products. With it, models may abort.
        quantised = RUN["quantised"] and not given.good_dll
        for config in [{"session.x64quantprecision": "1"}, {}] if quantised else [{}]:
            shutil.rmtree(folder / "cpu", ignore_errors=True)
            settings = {"config": config, "provider": {}, "optimisation": RUN["cpu_level"]}
            plain = {"backend": backend, "settings": settings}
            if (cpu := in_child(folder / "cpu", limit, path=there, **plain, **job)).get("done"):
                break
        if not cpu.get("done"):
            parser.exit(2, f"The model does not run on the CPU: {cpu.get('error', cpu)}\n")
        print(f"onnxruntime {cpu['version']} (the report used {RUN['onnxruntime']})")
        path[:0] = with_dll(package, given.dll, folder / "site")
        job.update(backend=RUN["backend"], settings=RUN["settings"][given.settings])
        gpu = in_child(folder / "gpu", given.timeout, path=path, **job)
        dll = given.dll or package / "capi" / "DirectML.dll"
        kind, why = verdict(gpu, dll, case["limits"], folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    print(f"{kind}: {why}".encode("ascii", "backslashreplace").decode())
    return GOOD if kind == "good" else FAULT if kind == RUN["fault"] else UNTESTABLE


if __name__ == "__main__":
    try:
        if sys.argv[1:2] == ["--child"]:
            infer(json.loads(sys.argv[2]))
        sys.exit(main())
    except Exception:  # Python would exit with 1, which means the fault
        traceback.print_exc()
        sys.exit(UNTESTABLE)
