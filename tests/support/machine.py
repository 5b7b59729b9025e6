"""A machine whose index, host and worker are fakes, for faults that real DirectML can't be made
to show. Its worker evaluates the model with onnx's reference evaluator."""

import base64
import dataclasses
import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from packaging.specifiers import SpecifierSet

from dmlbisect._env import history, workspace
from dmlbisect._env.host import choice
from dmlbisect._env.host.host import HostFacts, HostLimit
from dmlbisect._env.pe import dll_version
from dmlbisect._env.providers import DIRECTML as DML
from dmlbisect._env.providers import WINDOWSML
from dmlbisect._env.uv import Uv
from dmlbisect._trial.evaluate import evaluate_in
from dmlbisect._trial.evaluator import Evaluator
from dmlbisect._util import files
from dmlbisect._util.version import Version
from dmlbisect._worker.protocol import (
    DIRECTML,
    DONE,
    JOB,
    REPORT,
    Adapter,
    LoadedDll,
    Report,
    Variant,
)

from .dlls import stand_in, write_feed
from .evaluator import evaluator

RELEASES = ("1.9.0", "1.10.1", "1.12.0", "1.12.1", "1.13.1", "1.15.4")
WHEELS = ("1.12.1", "1.14.1", "1.15.1", "1.16.3", "1.17.3", "1.20.1", "1.24.4")
GPU = Adapter(0, "Fake GPU", 0x10DE, 1, "31.0.15.1", software=False, fastest=True)


def install_wheel(site, wheel, dll=None):
    """Puts into `site` what pip would."""
    capi = site / "onnxruntime" / "capi"
    capi.mkdir(parents=True, exist_ok=True)
    for old in site.glob("onnxruntime_*.dist-info"):
        files.remove(old)
    package = DML.at(Version.of_wheel(wheel)).package.replace("-", "_")
    (info := site / f"{package}-{wheel}.dist-info").mkdir()
    (capi.parent / "__init__.py").write_text(f'__version__ = "{wheel}"\n')
    shipped = history.series_of(Version.of_wheel(wheel)).directml
    files.write(capi / "DirectML.dll", dll or stand_in(str(shipped)))
    rows = []
    for name in ("onnxruntime/__init__.py", "onnxruntime/capi/DirectML.dll"):
        digest = base64.urlsafe_b64encode(bytes.fromhex(files.digest(site / name))).decode()
        rows.append(f"{name},sha256={digest.rstrip('=')},0\n")
    (info / "RECORD").write_text("".join(rows))


class Machine:
    """`behave` says what each release does, in one letter a trial; the last letter repeats.

    G good, W wrong, S wrong on the second run, M off by 0.5%, N off by 0.05%, a close call,
    E error, C crash, H hang, F silent fall-back, O another DLL, Z no node on DirectML,
    L a limit of the host, K Ctrl-C, X another error, 1 wrong in the last output alone.
    Under threads: R wrong in a few repeats, T an error in the repeats.
    A key is a release, or a pair of a runtime and a release.
    """

    def __init__(self, folder, monkeypatch):
        self.feed = write_feed(folder / "feed", {v: stand_in(v) for v in RELEASES})
        self.behave = {}
        self.faulty = None  # given a model and its job: whether `behave` applies to it
        self.rule = lambda job: None  # a letter that goes before `behave`
        self.seconds = lambda job: 0.002 if job["settings"]["config"] else 0.001
        self.exits, self.prints, self.sees, self.programs = {}, "", True, []
        self.cpu = {}  # a letter for the CPU of a runtime
        self.cpu_rule = lambda job: None  # a letter that goes before `cpu`
        self.no_cpu = lambda job: None  # an error with which the CPU refuses the session
        self.adapters = [GPU]
        self.wheels = list(WHEELS)
        self.windowsml_wheels = []
        self.refusing = set()  # runtimes that can't load the model
        self.trials = []  # runtime, release and adapter of each
        self.references = 0  # jobs of the CPU
        self.cpu_runs = 0  # runs of a model in those jobs
        self.unpacked = []
        self.prepared = False
        self._counts = Counter()
        monkeypatch.setattr(workspace, "host_for_this_machine", lambda *_: self)
        monkeypatch.setattr(Evaluator, "_evaluate", lambda _, folder: evaluate_in(folder))
        monkeypatch.setattr(choice, "uses_wine", lambda: False)
        monkeypatch.setattr(Uv, "newest", lambda uv, wanted, python: self._newest(uv, wanted))
        monkeypatch.setattr(Uv, "locate", lambda uv, wanted, python: None)
        monkeypatch.setattr(Uv, "unpack", lambda _, wanted, python, to: self._unpack(wanted, to))

    def picture(self, letters):
        """One word for each of RELEASES, such as "G G W W WG W"."""
        self.behave.update(zip(RELEASES, letters.split(), strict=True))

    def _newest(self, uv, wanted):
        wheels = self.windowsml_wheels if uv.provider is WINDOWSML else self.wheels
        return max(map(Version.of_wheel, SpecifierSet(wanted).filter(wheels)), default=None)

    def _unpack(self, wanted, site):
        self.unpacked.append(wanted[0].partition("==")[2])
        install_wheel(site, self.unpacked[-1])

    def missing(self):
        return None

    def prepare(self):
        self.prepared = True
        return HostFacts(
            "fake", "Fake host", (HostLimit(("no such shader",), "it lacks a shader"),)
        )

    def warm_up(self):
        pass

    def own_python(self, minors):
        return minors[0], Path("python.exe")

    def path(self, path):
        return str(path)

    def close(self):
        pass

    def spawn(self, program, arguments, log):
        return _Worker(self, program, log.parent)

    def run(self, program, folder, log, persistent):
        """`persistent` says whether this process has run a model before."""
        job = {**json.loads((folder / JOB).read_text()), "persistent": persistent}
        report = Report(stage="done", adapters=self.adapters)
        if program.is_absolute():  # the user's own
            job["paths"].append(program.parents[1] / "Lib" / "site-packages")
        if job["program"]:
            self._watch(job["program"], report, log)
        code = self._work(job, report, folder) if job["tasks"] or job["adapter"] is not None else 0
        (folder / REPORT).write_text(json.dumps(dataclasses.asdict(report)))
        return code

    def _watch(self, program, report, log):
        """A program that loads the DLL that Windows would, and exits as `exits` says."""
        places = [Path(program["words"][0]).parent / "DirectML.dll"]
        places += [Path(p, "onnxruntime/capi/DirectML.dll") for p in program["python_paths"]]
        dll = next(filter(Path.is_file, places))
        release = str(dll_version(dll))
        self.programs.append(program)
        report.program_exit = self.exits.get(release, 0)
        log.write_text(self.prints)
        if self.sees == "unseen":
            report.unseen = True
        elif self.sees:
            report.dlls = [LoadedDll(str(dll), release, files.digest(dll))]

    def _work(self, job, report, folder):
        package = Path(job["paths"][0], "onnxruntime")
        runtime = report.onnxruntime = (package / "__init__.py").read_text().split('"')[1]
        job["runtime"] = runtime
        if job["adapter"] is None or job["settings"]["backend"] != DIRECTML:
            self.references += 1
            self.cpu_runs += sum(len(t["feeds"]) for t in job["tasks"] if not _is_one_place(t))
            report.provider_nodes = 1
            if refusal := ("Unsupported model" if runtime in self.refusing else self.no_cpu(job)):
                report.stage, report.error = "session", refusal
            else:
                try:
                    letter = self.cpu_rule(job) or self.cpu.get(runtime, "G")
                    _evaluate(job["tasks"], folder, letter, report.outputs)
                except Exception as error:
                    report.stage, report.error = "run", repr(error)
            return 0
        dll = package / "capi" / "DirectML.dll"
        release = job["release"] = str(dll_version(dll))
        letters = self.behave.get((runtime, release)) or self.behave.get(release, "G")
        letter = letters[min(self._counts[runtime, release], len(letters) - 1)]
        self._counts[runtime, release] += 1
        letter = (job["tasks"] and self.rule(job)) or letter
        if self.faulty and not (
            job["tasks"] and self.faulty(onnx.load(job["tasks"][0]["model"]), job)
        ):
            letter = "G"
        if letter == "K":
            raise KeyboardInterrupt
        self.trials.append((runtime, release, job["adapter"]))
        report.dlls = [LoadedDll(str(dll), release, "0" if letter == "O" else files.digest(dll))]
        if letter in "EXCHFL":
            errors = {
                "E": _error("Impl.cpp(2853)"),
                "X": _error("Fusion.cpp(588)"),
                "F": "only CPU",
            }
            report.stage, report.fell_back = "run", letter == "F"
            report.error = {**errors, "L": "no such shader"}.get(letter, "")
            return {"C": 0xC0000005, "H": None}.get(letter, 0)
        _evaluate(job["tasks"], folder, letter, report.outputs)
        if job["settings"].get("threads") or job["order"]:
            _repeat(job, letter, folder, report)
        report.run_seconds = self.seconds(job)
        report.provider_nodes, report.cpu_ops = (0, ["Tanh"]) if letter == "Z" else (1, [])
        return 0


def _is_one_place(task):
    """A rewritten node is also proved on its own, which is no run of the model."""
    return Path(task["model"]).name.startswith("place-")


def _repeat(job, letter, folder, report):
    report.repeats = 400
    if letter == "T":
        report.stage, report.error = "repeats", _error("Recorder.cpp(342)")
    elif letter == "R":
        ((name, file),) = report.outputs[0][0].items()
        np.save(folder / "repeat.npy", np.flip(np.load(folder / file)))
        report.variants = [Variant(0, 3, {name: "repeat.npy"})]


def _error(place):
    return rf"E:\src\{place}\x.pyd!0000: Exception(3) tid(1c) 80070057 Falscher Parameter."


class _Worker:
    def __init__(self, machine, program, home):
        self._machine, self._program, self._home, self._next = machine, program, home, 0
        self._used = False

    def wait(self, timeout):
        while (folder := self._home / str(self._next)).is_dir():
            self._next += 1
            used, self._used = self._used, self._used or '"model"' in (folder / JOB).read_text()
            if (code := self._machine.run(self._program, folder, self._home / "log", used)) != 0:
                return code
            (folder / DONE).touch()
        return None

    def end(self):
        pass


def _evaluate(tasks, folder, letter, outputs):
    for task in tasks:
        session, runs = evaluator(onnx.load(task["model"])), []
        for feed in task["feeds"]:
            runs.append({})
            try:
                with np.errstate(all="ignore"):
                    values = session.run(None, {n: np.load(file) for n, file in feed.items()})
            except Exception:
                if task["lenient"]:
                    continue
                raise
            for name, value in zip(session.output_names, values, strict=True):
                last = letter == "1" and name == session.output_names[-1]
                if letter == "W" or last or (letter == "S" and len(runs) % 2 == 0):
                    value = np.flip(value) if value.size > 2 else value + 1
                elif letter in "MN":
                    value = value * value.dtype.type(1.005 if letter == "M" else 1.0005)
                runs[-1][name] = f"{len(outputs)}-{len(runs)}-{len(runs[-1])}.npy"
                np.save(folder / runs[-1][name], value)
        outputs.append(runs)
