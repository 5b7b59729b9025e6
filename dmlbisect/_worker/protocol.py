"""Defines the files through which the tool and a worker talk."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Dict, Literal

JOB = "job.json"
REPORT = "report.json"
DONE = "done"  # the worker makes this file after each job
FILE_TROUBLE = 75  # the exit code of a worker that can't read or write its own files
TOO_MUCH_MEMORY = 76  # and of one that has passed its limit
DIRECTML = "DmlExecutionProvider"
_VENDORS = {0x10DE: "NVIDIA", 0x1002: "AMD", 0x8086: "Intel", 0x1414: "Microsoft"}
_VENDORS[0x4D4F4351] = "Qualcomm"

# The last step that the worker began. "repeats" follows the plain runs, for threads or a long run.
Stage = Literal["start", "device", "session", "run", "repeats", "done"]
# A session's options by the names of their fields, its "backend", whether it is "timed", and
# whether its report "names_nodes".
Settings = Dict[str, Any]


@dataclass(frozen=True)
class Task:
    """One session, run once for each feed. A feed maps input names to .npy files."""

    model: str
    feeds: list[dict[str, str]]
    lenient: bool = False  # whether a run that raises only gives no outputs
    carry: dict[str, str] = field(default_factory=dict)  # the input that each output of state is
    # For each feed: the chain of runs that it is a step of, if any. Each chain has its own state.
    chains: list[int | None] = field(default_factory=list)


@dataclass(frozen=True)
class Action:
    """One step in the replay of a program's sessions."""

    does: str  # "make", "run" or "release"
    session: int
    threads: list[int]
    model: str | None = None  # None stands for the task's own model, feeds and settings.
    feeds: list[str] = field(default_factory=list)  # .npz files
    settings: Settings = field(default_factory=dict)


@dataclass(frozen=True)
class Program:
    """The user's own program, which a worker starts and watches."""

    words: list[str]
    folder: str  # the working directory
    environment: dict[str, str]  # the variables to add
    python_paths: list[str]  # the folders to put first on PYTHONPATH
    runtime: str = ""  # the name of the file of onnxruntime to look out for


@dataclass(frozen=True)
class Job:
    paths: list[str]  # the folders to put first on sys.path
    tasks: list[Task]
    adapter: int | None = None  # the index of the provider's device; None runs on the CPU
    settings: Settings = field(default_factory=dict)
    program: Program | None = None  # a program to run instead of the tasks
    library: str | None = None  # an onnxruntime DLL to use in place of the Python package
    order: list[Action] = field(default_factory=list)  # what takes the place of plain repeats
    most_memory: int = 0  # in bytes


@dataclass(frozen=True)
class Adapter:
    index: int
    name: str
    vendor_id: int
    device_id: int
    driver: str
    software: bool
    fastest: bool  # first in Windows' high-performance order

    @property
    def vendor(self) -> str:
        return _VENDORS.get(self.vendor_id, f"0x{self.vendor_id:04X}")

    @property
    def kind(self) -> tuple[str, int, int, str]:
        """Return a key that is equal for both entries of a GPU that Windows lists twice."""
        return self.name, self.vendor_id, self.device_id, self.driver

    @property
    def identity(self) -> tuple[int, str, int, int, str]:
        """Return the facts that must be unchanged for an earlier trial to be reused."""
        return (self.index, *self.kind)


@dataclass(frozen=True)
class LoadedDll:
    path: str
    version: str
    sha256: str


@dataclass(frozen=True)
class Variant:
    """Outputs that some of the repeats gave for one feed of the task."""

    feed: int
    count: int  # 0 for the lowest or the highest values of many runs
    outputs: dict[str, str]


@dataclass
class Report:
    """A job's results so far. The worker saves them at each stage, so they survive a crash."""

    stage: Stage = "start"
    onnxruntime: str = ""
    adapters: list[Adapter] = field(default_factory=list)
    dlls: list[LoadedDll] = field(default_factory=list)
    error: str = ""
    fell_back: bool = False
    cannot_feed: bool = False  # whether the error is that of an input which Python can't pass
    provider_nodes: int = 0
    cpu_ops: list[str] = field(default_factory=list)  # the operator of each node run on the CPU
    cpu_names: list[str] = field(default_factory=list)  # their names, if the job asks for them
    copies: int = 0  # the nodes that copy a value between the CPU and the GPU
    # For each finished task and each of its feeds: output names, and their .npy files.
    outputs: list[list[dict[str, str]]] = field(default_factory=list)
    seconds: float = 0  # the duration of the first task
    run_seconds: float | None = None  # the duration of one warm run, if the job is timed
    program_exit: int | None = None
    unseen: bool = False  # whether Windows denied access to one of the program's processes
    runtimes: list[LoadedDll] = field(default_factory=list)  # those of an application's own
    repeats: int = 0  # the runs that ended, in all threads
    variants: list[Variant] = field(default_factory=list)
    # As the repeats go on: their number, and the bytes in use in the system and on the GPU.
    memory: list[tuple[int, int, int]] = field(default_factory=list)
