"""What it takes to make a model good. `explain`, `fix`, the kit and the policy all go by this."""

from dataclasses import dataclass, replace

from .._util import counted, listed


@dataclass(frozen=True)
class Rewritten:
    """One of our rewrites, by its words, with the nodes that it was applied to."""

    fault: str
    rewrite: str
    nodes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """Any of rewrites, options, a lock, a runtime, a DLL and a GPU."""

    rewrites: tuple[Rewritten, ...] = ()
    graph_sha256: str | None = None  # of the graph that the rewrites give
    setting: str | None = None  # the name of one of our session settings
    entries: tuple[tuple[str, str], ...] = ()  # further session entries
    shares_buffers: bool = False
    lock: bool = False
    keep_newest: bool = False
    onnxruntime: str | None = None  # with no `directml`, the DLL is that runtime's own
    directml: str | None = None
    adapter: int | None = None

    @property
    def needs_only_the_file(self) -> bool:
        return replace(self, rewrites=(), graph_sha256=None) == Remedy()

    @property
    def edits(self) -> str:
        each = (f"{r.rewrite} at {counted(len(r.nodes), 'node')}" for r in self.rewrites)
        return "; ".join(each)

    def __str__(self) -> str:
        """Say what it is, with none of the user's names."""
        parts = [
            self.rewrites and f"a changed model ({self.edits})",
            self.setting and f"the session setting {self.setting!r}",
            *(f"the session entry {key}={value}" for key, value in self.entries),
            self.shares_buffers and "one buffer for each past and its present",
            self.lock and "one lock around every run",
            self.keep_newest and "one more session, which is made last and kept",
            self.onnxruntime and f"onnxruntime {self.onnxruntime}",
            self.directml and f"DirectML {self.directml}",
            self.adapter is not None and f"adapter {self.adapter}",
        ]
        return listed(part for part in parts if isinstance(part, str))
