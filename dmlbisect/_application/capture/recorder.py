"""Records onnxruntime's sessions and feeds from inside the user's program.

It runs on the user's Python, which may be as old as 3.8. Each session is a folder, which processes
share if their model and options are the same. All is written before onnxruntime is called, so that
a crash is on record too.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import json
import mmap
import operator
import os
import re
import shutil
import threading
import time
import weakref
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from ..._worker.feeds import DTYPES, array_of, flatten

SHARED = "shared.json"  # the outputs that were bound to the buffer of an input
MOST_FEEDS = 4
LIMIT, SESSION, MODEL, WEIGHTS = "limit", "session.json", "model", "weights"
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
_MOST_BLANKS = 20  # After this many runs on constant inputs, those are taken to be the real ones.
_FREE_BYTES = 1 << 28  # This much of the disk is left to the program.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")  # as protobuf stores that entry
_UNRECORDED = (
    "add_initializer",
    "add_external_initializers",
    "register_custom_ops_library",
    "set_provider_selection_policy",
)
_DIRECTML, _SHAPE = "DmlExecutionProvider", operator.attrgetter("shape")
# The names of such files go on with the runs at once: in all, and in one session.
OVERLAP = "overlap"
ADAPTER_NOTE = "The program turns a LoRA adapter on. It is not recorded, so the model runs without."


class Store:
    """The folder of all recordings, with its limit on size."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self._time = 0
        self._used = self._read = 0  # the sum of the ledger's lines, and how far it has been read

    def book(self, size: int) -> None:
        """Add bytes to the ledger that all processes share, or take them off."""
        with (self.folder / "used").open("a+b") as ledger:
            ledger.write(b"%d\n" % size)
            ledger.seek(self._read)
            self._used += sum(map(int, ledger.read().split()))
            self._read = ledger.tell()

    def now(self) -> int:
        """Return the time, and never the same twice, since it puts the recordings in order."""
        self._time = max(time.time_ns(), self._time + 1)
        return self._time

    def why_full(self) -> str:
        return f"it would pass the limit of {self._limit() / 1e9:g} GB (--max-size)"

    def _limit(self) -> int:
        return int((self.folder / LIMIT).read_text())

    def require_room(self, size: int) -> None:
        self.book(0)
        if self._used + size > self._limit():
            raise OSError(self.why_full())
        if size + _FREE_BYTES > shutil.disk_usage(self.folder).free:
            raise OSError("it would fill the disk")
        self.book(size)

    def remove(self, file: Path) -> None:
        self.book(-file.stat().st_size)
        file.unlink()

    def note(self, text: str, folder: Path | None = None) -> None:
        with contextlib.suppress(Exception):
            file = (folder or self.folder) / f"{_digest(text)}.note"
            file.write_text(text, "utf-8", "backslashreplace")


class Recording:
    """The model, the options and the first feeds of one session."""

    def __init__(
        self, store: Store, model: Any, facts: dict[str, Any], source: Path | None = None
    ) -> None:
        """`model` is a path, or else bytes, which may have been read from the file `source`."""
        path = None if isinstance(model, bytes) else Path(os.fsdecode(model)).absolute()
        stamp = (str(path), path.stat().st_size, path.stat().st_mtime_ns) if path else None
        self.folder = store.folder / _digest(stamp or hashlib.sha256(model).hexdigest(), facts)
        self.on_directml = _DIRECTML in facts["providers"]
        self._store, self._overlaps, self._shares = store, {(1, 1)}, False
        self._tries: dict[Any, int] = {}  # for each kind of feed: how often it was looked at
        self._kinds: dict[Path, Any] = {}
        self.settled: Any = None  # the last feed of arrays that was not wanted, as their shapes
        source = path or source
        try:
            self.folder.mkdir()
        except FileExistsError:
            return
        try:
            home = source.parent if source else Path(facts["config"].get(WEIGHTS_FOLDER, "."))
            self._keep_model(path or model, home)
            about = {**facts, "source": source and str(source), "time": store.now()}
            (self.folder / SESSION).write_text(json.dumps(about))
        except OSError as error:
            shutil.rmtree(self.folder, ignore_errors=True)
            name = source.name if source else "A model that was given as bytes"
            store.note(f"{name} was not recorded: {error}.")

    def wants(self, feed: dict[str, Any], bound: bool) -> bool:
        """Tell quickly whether a feed has to be looked at, as few of a warm program's have."""
        tries = self._tries.get(_kind(feed, bound), 0)
        if tries < _MOST_BLANKS and (tries or len(self._tries) < MOST_FEEDS):
            return True
        if not bound and all(isinstance(getattr(v, "shape", None), tuple) for v in feed.values()):
            self.settled = [*feed, *map(_SHAPE, feed.values())]
        return False

    def overlap(self, in_all: int, in_session: int) -> None:
        if (in_all, in_session) not in self._overlaps:
            self._overlaps.add((in_all, in_session))
            with contextlib.suppress(OSError):
                (self.folder / f"{OVERLAP}-{in_all}-{in_session}").touch()

    def share(self, pairs: dict[str, str]) -> None:
        """Keep the outputs that are bound to the buffer of an input, with those inputs."""
        if pairs and not self._shares:
            self._shares = True
            (self.folder / SHARED).write_text(json.dumps(pairs))

    def add(self, feed: dict[str, Any], bound: bool, sequences: set[str]) -> Path | None:
        """Keep the feed if its shapes are new, or if only a warm-up on constants had them."""
        import numpy as np

        if not self.wants(feed, bound):
            return None
        tries = self._tries.get(key := _kind(feed, bound), 0)
        self._tries[key], kind = _MOST_BLANKS, _digest(sorted(key[0]), bound)
        known = list(self.folder.glob("*.npz"))
        blank = next((file for file in known if f"-{kind}-blank" in file.name), None)
        if not blank and (len(known) >= MOST_FEEDS or any(kind in file.name for file in known)):
            return None
        arrays: dict[str, Any] = {}
        for name, value in feed.items():
            value = value() if isinstance(value, Buffer) else value
            if hasattr(value, "is_tensor"):
                value = array_of(value)
            plain = value is None or name in sequences
            arrays.update(flatten(name, value if plain else np.asarray(value)))
        if is_blank := all((a == a.flat[0]).all() for a in arrays.values() if a.size):
            self._tries[key] = tries + 1
            if blank:
                return None
        self._store.require_room(sum(array.nbytes for array in arrays.values()))
        start = blank.name.partition("-")[0] if blank else self._store.now()
        marks = ("-blank" if is_blank else "") + ("-bound" if bound else "")
        file = self.folder / f"{start}-{kind}{marks}.npz"
        partial = file.with_suffix(f".{os.getpid()}.part")
        with zipfile.ZipFile(partial, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        os.replace(partial, file)
        self._kinds[file] = key
        if blank:
            self._store.remove(blank)
        return file

    def forget(self, file: Path) -> None:
        self._store.remove(file)
        self._tries.pop(self._kinds[file], None)
        self.settled = None

    def _keep_model(self, model: Path | bytes, home: Path) -> None:
        if isinstance(model, bytes):
            size, names = len(model), _locations(model)
        else:
            with model.open("rb") as f, mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as data:
                size, names = len(data), _locations(data)
        weights = [name for name in names if os.path.isfile(home / name)]
        self._store.require_room(size + sum((home / name).stat().st_size for name in weights))
        if isinstance(model, bytes):
            (self.folder / MODEL).write_bytes(model)
        else:
            shutil.copyfile(model, self.folder / MODEL)
        for name in weights:
            (self.folder / WEIGHTS / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(home / name, self.folder / WEIGHTS / name)


class Buffer:
    """An input that was bound by its address. It is read only if it is to be kept."""

    def __init__(self, device: str, kind: Any, shape: Any, address: int, owner: Any) -> None:
        self.shape = tuple(shape)
        self._device, self._kind, self.address, self._owner = device, kind, address, owner

    def __call__(self) -> Any:
        import numpy as np

        dtype = np.dtype(DTYPES[self._kind] if isinstance(self._kind, int) else self._kind)
        count = int(np.prod(self.shape))
        if self._device == "cpu":
            data = ctypes.string_at(self.address, count * dtype.itemsize) if count else b""
        elif self._owner is not None:
            data = self._owner.numpy().tobytes()
        else:
            raise OSError(f"it is bound to {self._device} memory that no OrtValue owns")
        return np.frombuffer(data, dtype, count).reshape(self.shape)


class Recorder:
    """Each `on_` method is called before onnxruntime's method of that name, with its arguments."""

    def __init__(self, onnxruntime: Any, store: Store) -> None:
        site = str(Path(onnxruntime.__file__).parents[1])
        self._runtime = {"onnxruntime": str(onnxruntime.__version__), "site": site}
        self._store, self._lock = store, threading.RLock()
        self._options: Any = weakref.WeakKeyDictionary()  # what was set on each SessionOptions
        self._sessions: Any = weakref.WeakKeyDictionary()  # the recording and the facts of each
        self._bound: Any = weakref.WeakKeyDictionary()  # the inputs of each IOBinding
        self._bound_outputs: Any = weakref.WeakKeyDictionary()  # and the addresses of its outputs
        self._owners: Any = weakref.WeakValueDictionary()  # the OrtValue at each address
        self._running: list[tuple[int, Recording]] = []  # each run on DirectML, by its session

    def observe(self, owner: Any, name: str, observer: Callable[..., Any]) -> None:
        """Call `observer` before the method. What it returns undoes its work if the call fails."""
        if not (original := getattr(owner, name, None)):
            return

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            undo = None
            with self._harmless("Something"):
                undo = observer(*args, **kwargs)
            try:
                return original(*args, **kwargs)
            except Exception as error:
                if undo and type(error).__name__ in ("InvalidArgument", "ValueError"):
                    with self._harmless("Something"):
                        undo()
                raise

        setattr(owner, name, method)

    def count_runs(self, owner: Any, name: str) -> None:
        """Record how many runs on DirectML go on at once. A settled feed skips its observer."""
        if not (observed := getattr(owner, name, None)):
            return
        running, plain = self._running, observed.__wrapped__

        @functools.wraps(observed)
        def method(session: Any, *args: Any, **kwargs: Any) -> Any:
            recording, run = self._sessions.get(session, [None])[0], observed
            try:  # Every run comes this way, and contextlib.suppress would slow it.
                if recording.settled == [*args[1], *map(_SHAPE, args[1].values())]:
                    run = plain
            except Exception:
                run = observed
            if not (recording and recording.on_directml):
                return run(session, *args, **kwargs)
            running.append(own := (id(session), recording))
            try:
                for each in now if len(now := running[:]) > 1 else ():
                    each[1].overlap(len(now), now.count(each))
                return run(session, *args, **kwargs)
            finally:
                running.remove(own)

        setattr(owner, name, method)

    def on_add_provider_for_devices(
        self, options: Any, ep_devices: Any, provider_options: Any = None
    ) -> None:
        number = ep_devices[0].device.metadata.get("DxgiAdapterNumber")
        given = {**({"device_id": number} if number else {}), **(provider_options or {})}
        self._options.setdefault(options, {}).setdefault("devices", {})[ep_devices[0].ep_name] = (
            given
        )

    def on_add_active_adapter(self, *given: Any, **named: Any) -> None:
        self._store.note(ADAPTER_NOTE)

    def setter(self, part: str) -> Callable[..., None]:
        def on_set(options: Any, key: Any, value: Any = None) -> None:
            known = part in ("config", "free_dims", "denotations")
            entry = {key: value if part == "config" else int(value)} if known else {}
            self._options.setdefault(options, {}).setdefault(part, {}).update(entry)

        return on_set

    def on_init(
        self,
        session: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **more: Any,
    ) -> None:
        given = self._options.get(sess_options, {}) if sess_options is not None else {}
        facts = {part: dict(given.get(part, {})) for part in ("config", "free_dims", "denotations")}
        if disabled := more.get("disabled_optimizers"):
            facts["config"]["optimization.disable_specified_optimizers"] = ";".join(
                sorted(disabled)
            )
        level = sess_options.graph_optimization_level.name if sess_options is not None else None
        others = {"unrecorded": sorted({*given} - {*facts, "devices"}), "optimisation": level}
        others["saves"] = sess_options is not None and bool(sess_options.optimized_model_filepath)
        self._sessions[session] = None, {**facts, **others, **self._runtime}
        self._open(
            session,
            path_or_bytes,
            providers or [*given.get("devices", {}).items()],
            provider_options,
        )

    def on_set_providers(
        self, session: Any, providers: Any = None, provider_options: Any = None
    ) -> None:
        model = session._model_path or session._model_bytes
        self._open(session, model, providers, provider_options)

    def on_run(self, session: Any, output_names: Any, *args: Any, **kwargs: Any) -> Any:
        feed = args[0] if args else kwargs.get("input_feed") or kwargs["input_dict_ort_values"]
        return self._add(session, dict(feed), bound=False)

    def on_run_with_iobinding(self, session: Any, iobinding: Any, run_options: Any = None) -> Any:
        inputs, recording = self._bound.get(iobinding, {}), self._sessions.get(session, [None])[0]
        places = {_place(value): name for name, value in inputs.items()}
        outputs = self._bound_outputs.get(iobinding, {}).items()
        shared = {name: places[place] for name, place in outputs if place and place in places}
        if recording:
            recording.share(shared)
        return self._add(session, dict(inputs), bound=True)

    def on_bind_ortvalue_output(self, binding: Any, name: str, ortvalue: Any) -> None:
        self._bound_outputs.setdefault(binding, {})[name] = _place(ortvalue)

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

    def on_data_ptr(self, value: Any) -> None:
        self._owners[value._ortvalue.data_ptr()] = value

    def _open(self, session: Any, model: Any, providers: Any, options: Any) -> None:
        pairs: list[Any] = [
            each if isinstance(each, tuple) else (each, {}) for each in providers or ()
        ]
        pairs = [(name, given) for (name, _), given in zip(pairs, options)] if options else pairs
        directml: Any = next((given for name, given in pairs if name == _DIRECTML), {})
        facts = {**self._sessions[session][1], "providers": [name for name, _ in pairs]}
        facts["provider_options"] = {str(key): str(value) for key, value in directml.items()}
        if isinstance(model, bytes) or os.path.isfile(model):
            self._sessions[session] = Recording(self._store, model, facts), facts

    def _add(self, session: Any, feed: dict[str, Any], bound: bool) -> Any:
        recording, file = self._sessions.get(session, [None])[0], None
        if recording and recording.wants(feed, bound) and recording.folder.is_dir():
            with self._harmless("A feed", recording.folder):
                sequences = {each.name for each in session.get_inputs() if "seq(" in each.type}
                file = recording.add(feed, bound, sequences)
        return file and functools.partial(recording.forget, file)

    @contextlib.contextmanager
    def _harmless(self, what: str, folder: Path | None = None) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except Exception as error:
            self._store.note(f"{what} was not recorded: {error}.", folder)

    def renew_lock(self) -> None:
        """Give a forked child a new lock, since a thread of its parent may hold the old one."""
        self._lock = threading.RLock()


def install(onnxruntime: Any, folder: str) -> None:
    recorder = Recorder(onnxruntime, Store(folder))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=recorder.renew_lock)
    observers: dict[str, dict[str, Any]] = {
        "InferenceSession": {
            "__init__": recorder.on_init,
            "set_providers": recorder.on_set_providers,
            **dict.fromkeys(("run", "run_async", "run_with_ort_values"), recorder.on_run),
            "run_with_iobinding": recorder.on_run_with_iobinding,
        },
        "IOBinding": {
            **dict.fromkeys(("bind_cpu_input", "bind_ortvalue_input"), recorder.on_bind_value),
            "bind_input": recorder.on_bind_input,
            "bind_output": recorder.on_bind_output,
            "bind_ortvalue_output": recorder.on_bind_ortvalue_output,
            "clear_binding_inputs": recorder.on_clear_binding_inputs,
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
    for name in ("run", "run_with_ort_values", "run_with_iobinding"):
        recorder.count_runs(onnxruntime.InferenceSession, name)


def _place(value: Any) -> int | None:
    """Return the address of a bound input or output, if it is a tensor that has one."""
    if isinstance(value, Buffer):
        return value.address
    is_tensor = hasattr(value, "is_tensor") and value.is_tensor()
    return value._ortvalue.data_ptr() if is_tensor else None


def _kind(feed: dict[str, Any], bound: bool) -> tuple[frozenset[Any], bool]:
    return frozenset([(name, _shape(value)) for name, value in feed.items()]), bound


def _shape(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return len(value), tuple(_shape(item) for item in value if hasattr(item, "__len__"))
    shape = getattr(value, "shape", ())
    return tuple(shape() if callable(shape) else shape)


def _locations(content: Any) -> list[str]:
    """Return the files of external weights that a model names, and that lie in its own folder."""
    found = {content[m.end() : m.end() + m[1][0]] for m in _LOCATION.finditer(content)}
    paths = (PureWindowsPath(name.decode(errors="replace")) for name in sorted(found))
    return [path.as_posix() for path in paths if not path.anchor and ".." not in path.parts]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
