"""repro.py has to open its sessions as the worker does."""

import ctypes
import dataclasses
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from dmlbisect._report import repro
from dmlbisect._worker import adapters, main, modules, nvidia, opening, sessions
from dmlbisect._worker.protocol import DIRECTML, JOB, REPORT, Job, Task

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
OPENVINO = "OpenVINOExecutionProvider"
MODEL_BYTES = b"the model"
# These change only what onnxruntime logs.
LOGGING = ("enable_profiling", "log_severity_level", "profile_file_prefix")


class SessionOptions:
    """Starts with onnxruntime's defaults."""

    def __init__(self):
        self.enable_mem_pattern = True
        self.execution_mode = "sequential"
        self.graph_optimization_level = "all"
        self.config = {}

    def add_session_config_entry(self, key, value):
        self.config[key] = value

    def add_free_dimension_override_by_name(self, name, size):
        self.config[f"dimension {name}"] = size


def fake_onnxruntime(site, version, opened, libraries, falls_back_on):
    """Return a module that appends to `opened` all that each new session depends on."""

    class InferenceSession:
        def __init__(self, model, options, providers):
            asked = [(each, {}) if isinstance(each, str) else each for each in providers]
            self.providers = [CPU] if model == falls_back_on else [asked[0][0], CPU]
            opened.append(
                {
                    "model": model,
                    "options": {k: v for k, v in vars(options).items() if k not in LOGGING},
                    "providers": asked,
                    "environment": dict(os.environ),
                    "libraries": list(libraries),
                }
            )
            self.record = opened[-1]

        def disable_fallback(self):
            if self.providers[0] != CPU:
                self.record["fallback"] = False

        def get_providers(self):
            return self.providers

        def end_profiling(self):
            Path("profile.json").write_text("[]")
            return "profile.json"

        def run(self, names, feed, options):
            return []

        def get_outputs(self):
            return []

        get_inputs = get_outputs

    return SimpleNamespace(
        __version__=version,
        __file__=str(site / "onnxruntime" / "__init__.py"),
        InferenceSession=InferenceSession,
        SessionOptions=SessionOptions,
        RunOptions=Mock,
        ExecutionMode=SimpleNamespace(ORT_SEQUENTIAL="sequential"),
        GraphOptimizationLevel=SimpleNamespace(ORT_DISABLE_ALL="none", ORT_ENABLE_ALL="all"),
        disable_telemetry_events=lambda: None,
    )


def settings_of(config=(), provider=(), optimisation=None, backend=DIRECTML, **more):
    given = {"config": dict(config), "provider": dict(provider), "optimisation": optimisation}
    return {**given, "backend": backend, **more}


def run_worker(model, adapter, settings):
    job = Job([], [Task(model, [{}])], adapter, settings)
    Path(JOB).write_text(json.dumps(dataclasses.asdict(job)))
    main._do_job()
    return json.loads(Path(REPORT).read_text())


def run_script(model, adapter, settings):
    job = {"path": [], "model": model, "probe": sessions.EMPTY_MODEL.hex(), "inputs": []}
    job["carry"] = {}
    repro.infer({**job, "adapter": adapter, "backend": settings["backend"], "settings": settings})
    return json.loads(Path("state.json").read_text())


@pytest.fixture
def both(tmp_path, monkeypatch):
    """Return a function that runs one job in the worker and in repro.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(adapters, "list_adapters", list)
    monkeypatch.setattr(modules, "loaded", lambda name: [])
    monkeypatch.setattr(modules, "silence_dialogs", list)
    monkeypatch.setattr(repro, "loaded_dlls", list)
    monkeypatch.setattr(repro, "RUN", {"fault": "wrong"})

    def run(settings, *, adapter=1, platform="win32", version="1.24.4", name="m.onnx", **more):
        (model := tmp_path / name).write_bytes(MODEL_BYTES)
        for library in ("cudnn", "cublas", "cublasLt", "cudart"):
            file = f"bin/{library}.dll" if platform == "win32" else f"lib/lib{library}.so.12"
            (path := tmp_path / "nvidia" / library / file).parent.mkdir(parents=True)
            path.touch()
        falls_back_on = str(model) if more.get("falls_back") else None
        results = []
        for runner in (run_worker, run_script):
            opened, libraries = [], []
            fake = fake_onnxruntime(tmp_path, version, opened, libraries, falls_back_on)
            sessions._open_empty_once.cache_clear()
            with monkeypatch.context() as patch:
                patch.setitem(sys.modules, "onnxruntime", fake)
                for module in (repro, opening, nvidia):
                    patch.setattr(module, "sys", SimpleNamespace(platform=platform, path=[]))
                patch.setattr(os, "environ", {"PATH": "before", **more.get("environment", {})})
                patch.setattr(os, "_exit", lambda code: None)
                patch.setattr(os, "add_dll_directory", libraries.append, raising=False)
                patch.setattr(ctypes, "CDLL", libraries.append)
                patch.setattr(ctypes, "WinDLL", Mock(), raising=False)
                report = runner(str(model), adapter, settings)
            assert bool(report.get("error")) == bool(falls_back_on), report
            results.append(SimpleNamespace(opened=opened, report=report))
        return results

    yield run
    sessions._open_empty_once.cache_clear()


@pytest.mark.parametrize("platform", ["win32", "linux"])
@pytest.mark.parametrize("backend", [DIRECTML, CUDA, OPENVINO, CPU])
@pytest.mark.parametrize(
    "settings",
    [
        settings_of(),
        settings_of({"a.key": "1"}, {"an_option": "true"}, "ORT_DISABLE_ALL"),
        settings_of(provider={"device_id": "3"}),
    ],
    ids=["default", "changed", "own device"],
)
def test_sessions_on_a_provider_are_the_same(both, platform, backend, settings):
    worker, script = both(settings | {"backend": backend}, platform=platform)
    assert script.opened == worker.opened
    empty, model = script.opened
    assert model["options"]["config"] == settings["config"]
    assert model["options"]["enable_mem_pattern"] == (backend != DIRECTML)
    assert len(empty["libraries"]) == (4 if backend == CUDA else 0)
    assert empty["environment"].get("NVIDIA_TF32_OVERRIDE") == ("0" if backend == CUDA else None)


def test_both_fix_the_same_dimensions(both):
    worker, script = both(settings_of(free_dims={"length": 8}))
    assert script.opened == worker.opened
    assert script.opened[-1]["options"]["config"] == {"dimension length": 8}


def test_a_runtime_without_the_layout_level_takes_the_one_that_did_its_work(both):
    worker, script = both(settings_of(optimisation="ORT_ENABLE_LAYOUT"), version="1.22.0")
    assert script.opened == worker.opened
    assert script.opened[-1]["options"]["graph_optimization_level"] == "all"


def test_reference_sessions_are_the_same(both):
    settings = settings_of({"session.x64quantprecision": "1"}, {}, "ORT_DISABLE_ALL", backend=CPU)
    worker, script = both(settings, adapter=None)
    assert script.opened[-1:] == worker.opened


def test_both_keep_the_users_choice_of_tf32(both):
    worker, script = both(settings_of(backend=CUDA), environment={"NVIDIA_TF32_OVERRIDE": "1"})
    assert script.opened == worker.opened
    assert script.opened[0]["environment"]["NVIDIA_TF32_OVERRIDE"] == "1"


@pytest.mark.parametrize(
    ("platform", "version", "as_bytes"),
    [("win32", "1.20.1", False), ("win32", "1.21.0", True), ("linux", "1.21.0", False)],
)
def test_a_name_that_is_not_ascii_is_opened_alike(both, tmp_path, platform, version, as_bytes):
    worker, script = both(settings_of(), platform=platform, version=version, name="模型.onnx")
    assert script.opened == worker.opened
    model = script.opened[-1]
    assert model["model"] == (MODEL_BYTES if as_bytes else str(tmp_path / "模型.onnx"))
    assert list(model["options"]["config"].values()) == [str(tmp_path)] * as_bytes


def test_a_session_without_the_provider_is_untestable_in_both(both, tmp_path):
    worker, script = both(settings_of(backend=CUDA), falls_back=True)
    assert worker.report["fell_back"]
    kind, why = repro.verdict(script.report, tmp_path, [], tmp_path)
    assert (kind, worker.report["error"] in why) == ("untestable", True)
