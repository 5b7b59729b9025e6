"""Records onnxruntime's sessions and runs from inside the user's program, and gives it its cures.

It runs on the user's Python, which may be as old as 3.8.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import itertools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..._worker.opening import DIRECTML, EMPTY_MODEL, describe
from .cures import FILE, KEEP_NEWEST, LEVEL, LEVEL_NAMES, LOCK, PROGRAM, read_cures
from .store import ADAPTER_NOTE, WEIGHTS_FOLDER, Recording, Store, content_of, locations_in
from .tensors import Buffer, address_of, fields_of, is_on_gpu
from .writer import Journal

_UNRECORDED = (
    "add_initializer",
    "add_external_initializers",
    "register_custom_ops_library",
    "set_provider_selection_policy",
)
_REFUSALS = ("InvalidArgument", "ValueError", "TypeError")  # These are the program's own mistakes.
# Reading from the GPU's memory stalls it. After a session's first runs, it gets this share of time.
_FIRST_RUNS, _READING_SHARE = 8, 0.05


class Opened:
    """One session of the program."""

    def __init__(self, number: int, recording: Recording, facts: dict[str, Any]) -> None:
        self.number, self.recording, self.facts = number, recording, facts
        self.on_directml = DIRECTML in facts["providers"]
        self.runs = self.output_bytes = 0
        self.threads: set[int] = set()
        self.outputs: list[str] = []
        self.sequences: set[str] = set()


class Recorder:
    """Each `on_` method is called before onnxruntime's method of that name, with its arguments."""

    def __init__(self, onnxruntime: Any, store: Store) -> None:
        site = str(Path(onnxruntime.__file__).parents[1])
        self._onnxruntime, self._store = onnxruntime, store
        self._runtime = {"onnxruntime": str(onnxruntime.__version__), "site": site}
        self._cures = read_cures(store.folder)
        self._options: Any = weakref.WeakKeyDictionary()  # what was set on each SessionOptions
        self._sessions: Any = weakref.WeakKeyDictionary()  # each as an `Opened`
        self._bound: Any = weakref.WeakKeyDictionary()  # the inputs of each IOBinding
        self._bound_outputs: Any = weakref.WeakKeyDictionary()  # and the addresses of its outputs
        self._owners: Any = weakref.WeakValueDictionary()  # the OrtValue at each address
        self._keys: dict[Any, str] = {}  # by a file's path, size and time
        self._numbers = itertools.count(1)
        self._newest: Any = None  # the session that the cure keeps
        self._started, self._reading = time.monotonic(), 0.0
        self.start_afresh()

    def start_afresh(self) -> None:
        """A forked child needs this too, since a thread of its parent may hold a lock."""
        self._lock = threading.RLock()
        takes_turns = self._cures.get(PROGRAM, {}).get(LOCK)
        self._turns: Any = threading.RLock() if takes_turns else contextlib.nullcontext()
        self._journal: Journal | None = None
        self._known: set[int] = set()  # the sessions that this process's journal has
        self._running: list[Opened] = []

    def observe(self, owner: Any, name: str, observer: Callable[..., Any]) -> None:
        def around(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            with self._harmless("Something"):
                observer(*args, **kwargs)
            return original(*args, **kwargs)

        wrap(owner, name, around)

    def on_add_provider_for_devices(
        self, options: Any, ep_devices: Any, provider_options: Any = None
    ) -> None:
        number = ep_devices[0].device.metadata.get("DxgiAdapterNumber")
        given = {**({"device_id": number} if number else {}), **(provider_options or {})}
        devices = self._options.setdefault(options, {}).setdefault("devices", {})
        devices[ep_devices[0].ep_name] = given

    def on_add_active_adapter(self, *given: Any, **named: Any) -> None:
        self._store.note(ADAPTER_NOTE)

    def setter(self, part: str) -> Callable[..., None]:
        def on_set(options: Any, key: Any, value: Any = None) -> None:
            known = part in ("config", "free_dims", "denotations")
            entry = {key: value if part == "config" else int(value)} if known else {}
            self._options.setdefault(options, {}).setdefault(part, {}).update(entry)

        return on_set

    def on_bind_ortvalue_output(self, binding: Any, name: str, ortvalue: Any) -> None:
        self._bound_outputs.setdefault(binding, {})[name] = address_of(ortvalue)

    def on_bind_output(self, binding: Any, name: str, *given: Any, **named: Any) -> None:
        address = given[4] if given[4:] else named.get("buffer_ptr")
        self._bound_outputs.setdefault(binding, {})[name] = address

    def on_bind_value(self, binding: Any, name: str, *value: Any, **named: Any) -> None:
        self._bound.setdefault(binding, {})[name] = (*value, *named.values())[0]

    def on_bind_input(
        self,
        binding: Any,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Any,
        buffer_ptr: int,
    ) -> None:
        owner = self._owners.get(buffer_ptr)
        self.on_bind_value(
            binding, name, Buffer(device_type, element_type, shape, buffer_ptr, owner)
        )

    def on_clear_binding_inputs(self, binding: Any) -> None:
        self._bound.pop(binding, None)

    def on_clear_binding_outputs(self, binding: Any) -> None:
        self._bound_outputs.pop(binding, None)

    def on_data_ptr(self, value: Any) -> None:
        self._owners[value._ortvalue.data_ptr()] = value

    def around_init(
        self,
        original: Callable[..., None],
        session: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **more: Any,
    ) -> None:
        model, options = path_or_bytes, sess_options
        with self._harmless("Something"):
            if isinstance(model, bytes) or os.path.isfile(model):
                source = None if isinstance(model, bytes) else str(_path_of(model))
                key = self._key_of(model, options)
                model, options = self._cured(key, model, options)
                facts = {"key": key, "source": source, **self._facts_of(options, more)}
                devices = self._options.get(options, {}).get("devices", {}) if options else {}
                self._open(session, model, facts, providers or [*devices.items()], provider_options)
        with self._opening(session):
            original(session, model, options, providers, provider_options, **more)
        opened = self._sessions.get(session)
        if opened and opened.on_directml and self._cures.get(PROGRAM, {}).get(KEEP_NEWEST):
            with self._turns, self._harmless("The cure"):
                newest = object.__new__(self._onnxruntime.InferenceSession)
                original(newest, EMPTY_MODEL, None, [(DIRECTML, opened.facts["provider_options"])])
                self._newest = newest

    def around_set_providers(
        self,
        original: Callable[..., None],
        session: Any,
        providers: Any = None,
        provider_options: Any = None,
    ) -> None:
        with self._harmless("Something"):
            if old := self._sessions.get(session):
                self._closed(old.number)
                model = session._model_path or session._model_bytes
                self._open(session, model, old.facts, providers, provider_options)
        with self._opening(session):
            original(session, providers, provider_options)

    def around_run(
        self, original: Any, session: Any, output_names: Any, *args: Any, **kwargs: Any
    ) -> Any:
        feed = args[0] if args else kwargs.get("input_feed", kwargs.get("input_dict_ort_values"))
        run = functools.partial(original, session, output_names, *args, **kwargs)

        def outputs(opened: Opened, result: Any) -> dict[str, Any]:
            return dict(zip(output_names or opened.outputs, result or ()))

        return self._recorded(session, run, feed, outputs, is_bound=False)

    def around_run_with_iobinding(
        self, original: Any, session: Any, iobinding: Any, run_options: Any = None
    ) -> Any:
        inputs, bound = self._bound.get(iobinding, {}), self._bound_outputs.get(iobinding, {})
        with self._harmless("Something"):
            if opened := self._sessions.get(session):
                fed = {address_of(value): name for name, value in inputs.items()}
                opened.recording.share({n: fed[at] for n, at in bound.items() if at and at in fed})

        def outputs(opened: Opened, result: Any) -> dict[str, Any]:
            values = iobinding.get_outputs()
            if not any(map(is_on_gpu, values)):
                return dict(zip(bound, values))
            if not self._may_read(opened):
                return {}
            with self._timed():
                return dict(zip(bound, iobinding.copy_outputs_to_cpu()))

        run = functools.partial(original, session, iobinding, run_options)
        return self._recorded(session, run, inputs, outputs, is_bound=True)

    def _key_of(self, model: Any, options: Any) -> str:
        """Return what tells a model from others. External weights go by their folder."""
        if isinstance(model, bytes):
            config = self._options.get(options, {}).get("config", {}) if options else {}
            return _key(model, config.get(WEIGHTS_FOLDER, ""))
        path = _path_of(model)
        if (stamp := (path, path.stat().st_size, path.stat().st_mtime_ns)) not in self._keys:
            self._keys[stamp] = _key(path, str(path.parent))
        return self._keys[stamp]

    def _cured(self, key: str, model: Any, options: Any) -> tuple[Any, Any]:
        """Return the model and the options with their cure. The program's own options get it."""
        cure = dict(self._cures.get(key, {}))
        model = cure.pop(FILE, model)
        if cure and options is None:
            options = self._onnxruntime.SessionOptions()
        if level := cure.pop(LEVEL, ""):
            levels = self._onnxruntime.GraphOptimizationLevel
            options.graph_optimization_level = getattr(levels, LEVEL_NAMES[int(level)])
        for name, value in cure.items():
            options.add_session_config_entry(name, value)
        return model, options

    def _facts_of(self, options: Any, more: dict[str, Any]) -> dict[str, Any]:
        given = self._options.get(options, {}) if options is not None else {}
        facts = {part: dict(given.get(part, {})) for part in ("config", "free_dims", "denotations")}
        if disabled := more.get("disabled_optimizers"):
            names = ";".join(sorted(disabled))
            facts["config"]["optimization.disable_specified_optimizers"] = names
        return {
            **facts,
            **self._runtime,
            "unrecorded": sorted({*given} - {*facts, "devices"}),
            "optimisation": options.graph_optimization_level.name if options is not None else None,
            "saves": options is not None and bool(options.optimized_model_filepath),
        }

    def _open(
        self, session: Any, model: Any, facts: dict[str, Any], providers: Any, options: Any
    ) -> None:
        pairs: list[Any] = [
            each if isinstance(each, tuple) else (each, {}) for each in providers or ()
        ]
        pairs = [(name, given) for (name, _), given in zip(pairs, options)] if options else pairs
        directml: Any = next((given for name, given in pairs if name == DIRECTML), {})
        facts = {**facts, "providers": [name for name, _ in pairs]}
        facts["provider_options"] = {str(key): str(value) for key, value in directml.items()}
        path = None if isinstance(model, bytes) else _path_of(model)
        recording = Recording(self._store, path or model, facts, path.parent if path else None)
        if recording.folder.is_dir():
            opened = self._sessions[session] = Opened(next(self._numbers), recording, facts)
            self._journal_with(opened)
            weakref.finalize(session, self._closed, opened.number).atexit = False

    @contextlib.contextmanager
    def _opening(self, session: Any) -> Iterator[None]:
        opened, error = self._sessions.get(session), ""
        try:
            with self._turns:
                yield
        except Exception as raised:
            error = describe(raised)
            raise
        finally:
            with self._harmless("Something"):
                if opened:
                    self._journal_with(opened).call("opened", opened.number, error, _loaded_dll())
                if opened and not error:
                    if opened.on_directml and DIRECTML not in session.get_providers():
                        self._journal_with(opened).call("fell back", opened.number)
                    opened.outputs = [each.name for each in session.get_outputs()]
                    sides = [*session.get_inputs(), *session.get_outputs()]
                    opened.sequences = {each.name for each in sides if "seq(" in each.type}

    def _closed(self, number: int) -> None:
        with self._harmless("Something"):
            if self._journal and number in self._known:
                self._journal.call("closed", number, self._store.now())

    def _journal_with(self, opened: Opened) -> Journal:
        """Return the journal of this process, once it knows the session."""
        journal = self._journal = self._journal or Journal(self._store)
        if opened.number not in self._known:
            self._known.add(opened.number)
            journal.call("opening", opened.number, self._store.now(), opened.recording.folder.name)
        return journal

    def _recorded(
        self,
        session: Any,
        run: Callable[[], Any],
        feed: Any,
        outputs: Callable[[Opened, Any], dict[str, Any]],
        *,
        is_bound: bool,
    ) -> Any:
        if not (opened := self._sessions.get(session)):
            return run()
        with self._turns:
            place, is_kept, result, error, is_refusal = 0, False, None, "", False
            with self._harmless("A feed", opened.recording.folder):
                place = opened.runs = opened.runs + 1
                is_kept = self._begin(session, opened, dict(feed), is_bound)
            try:
                result = run()
            except Exception as raised:
                error, is_refusal = describe(raised), type(raised).__name__ in _REFUSALS
                raise
            finally:
                with self._harmless("An output", opened.recording.folder):
                    values = functools.partial(outputs, opened, result)
                    self._end(
                        session, opened, place, error, is_refusal, values if is_kept else dict
                    )
            return result

    def _begin(self, session: Any, opened: Opened, feed: dict[str, Any], is_bound: bool) -> bool:
        """Write a run's start, and tell whether its inputs could be kept."""
        journal, is_kept = self._journal_with(opened), False
        fields: list[Any] = []
        journal.turn(is_idle=not self._running)
        self._running.append(opened)
        if (thread := threading.get_native_id()) not in opened.threads:
            opened.threads.add(thread)
            journal.call("thread", opened.number, thread)
        on_directml = [each for each in self._running if each.on_directml]
        for each in on_directml if on_directml[1:] else ():
            each.recording.overlap(len(on_directml), on_directml.count(each))
        try:
            reads_gpu = any(map(is_on_gpu, feed.values()))
            if not reads_gpu or self._may_read(opened):
                with self._timed() if reads_gpu else contextlib.nullcontext():
                    fields, size = fields_of(feed, opened.sequences, session)
                journal.wait_for_room(size + opened.output_bytes)
                is_kept = journal.book(size)
        finally:
            start = opened.number, opened.runs, self._store.now(), int(is_bound), int(is_kept)
            journal.run("run", *start, *(fields if is_kept else ()))
        return is_kept

    def _end(
        self,
        session: Any,
        opened: Opened,
        place: int,
        error: str,
        is_refusal: bool,
        outputs: Callable[[], dict[str, Any]],
    ) -> None:
        journal, kept = self._journal_with(opened), []
        try:
            self._running.remove(opened)
            fields, size = fields_of({} if error else outputs(), opened.sequences, session)
            kept, opened.output_bytes = (
                fields if journal.book(size) else [],
                size or opened.output_bytes,
            )
        finally:
            journal.run("end", opened.number, place, error, int(is_refusal), *kept)

    def _may_read(self, opened: Opened) -> bool:
        allowed = _READING_SHARE * (time.monotonic() - self._started)
        return opened.runs <= _FIRST_RUNS or self._reading < allowed

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._reading += time.monotonic() - started

    @contextlib.contextmanager
    def _harmless(self, what: str, folder: Path | None = None) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except Exception as error:
            self._store.note(f"{what} was not recorded: {error}.", folder)


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Have `around` take the calls of a method. It gets the original first."""
    if original := getattr(owner, name, None):

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs)

        setattr(owner, name, method)


def install(onnxruntime: Any, folder: str) -> None:
    recorder = Recorder(onnxruntime, Store(folder))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=recorder.start_afresh)
    observers: dict[str, dict[str, Any]] = {
        "IOBinding": {
            **dict.fromkeys(("bind_cpu_input", "bind_ortvalue_input"), recorder.on_bind_value),
            "bind_input": recorder.on_bind_input,
            "bind_output": recorder.on_bind_output,
            "bind_ortvalue_output": recorder.on_bind_ortvalue_output,
            "clear_binding_inputs": recorder.on_clear_binding_inputs,
            "clear_binding_outputs": recorder.on_clear_binding_outputs,
        },
        "RunOptions": {"add_active_adapter": recorder.on_add_active_adapter},
        "OrtValue": {"data_ptr": recorder.on_data_ptr},
        "SessionOptions": {
            "add_session_config_entry": recorder.setter("config"),
            "add_free_dimension_override_by_name": recorder.setter("free_dims"),
            "add_free_dimension_override_by_denotation": recorder.setter("denotations"),
            "add_provider_for_devices": recorder.on_add_provider_for_devices,
            **{name: recorder.setter(name) for name in _UNRECORDED},
        },
    }
    for owner, methods in observers.items():
        for name, observer in methods.items():
            recorder.observe(getattr(onnxruntime, owner, None), name, observer)
    arounds: dict[str, Callable[..., Any]] = {
        "__init__": recorder.around_init,
        "set_providers": recorder.around_set_providers,
        **dict.fromkeys(("run", "run_async", "run_with_ort_values"), recorder.around_run),
        "run_with_iobinding": recorder.around_run_with_iobinding,
    }
    for name, around in arounds.items():
        wrap(onnxruntime.InferenceSession, name, around)


def _path_of(model: Any) -> Path:
    return Path(os.fsdecode(model)).absolute()


def _key(model: Path | bytes, home: str) -> str:
    with content_of(model) as content:
        digest = hashlib.sha256(content)
        digest.update(ascii(home if locations_in(content) else "").encode())
    return digest.hexdigest()[:16]


def _loaded_dll() -> bytes:
    """Return the path of the DirectML.dll that this process has, as Windows spells it."""
    if sys.platform != "win32":
        return b""
    kernel, name = ctypes.WinDLL("kernel32"), ctypes.create_unicode_buffer(32768)
    kernel.GetModuleHandleW.restype = ctypes.c_void_p
    if handle := kernel.GetModuleHandleW("DirectML.dll"):
        kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name))
    return name.value.encode("utf-16-le")
