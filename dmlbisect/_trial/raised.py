"""Parses onnxruntime's errors, and decides whether two errors are the same fault."""

import re
from dataclasses import dataclass

from .._util.text import one_line, shortened
from .._worker.protocol import Report
from .codes import GPU_RESETS, NO_MEMORY, hresult, named_hresult

_LOCATION = re.compile(r"([\w.-]+\.(?:cpp|cc|cuh?|hpp|h))(?:\((\d+)\)|:(\d+))")
_NODE = re.compile(r"while running (\S+) node\. Name:'(.*?)' Status Message", re.DOTALL)
_STAGES = {"session": " while making the session", "run": " during a run"}
_OUT_OF_MEMORY = re.compile("bad alloc|bad_alloc|Failed to allocate memory|not enough memory", re.I)
DEVICE_REMOVED, OUT_OF_MEMORY = "device-removed", "out-of-memory"


@dataclass(frozen=True)
class Raised:
    """A parsed onnxruntime error. A field that the error's text does not give is None."""

    text: str
    stage: str
    onnxruntime: str
    code: str | None
    file: str | None
    line: str | None
    operator: str | None
    node: str | None

    @classmethod
    def by(cls, report: Report) -> "Raised | None":
        if not (text := report.error):
            return None
        place, node = _LOCATION.search(text), _NODE.search(text)
        file, line = (place[1], place[2] or place[3]) if place else (None, None)
        operator, name = node.groups() if node else (None, None)
        code = hresult(text)
        return cls(text, report.stage, report.onnxruntime, code, file, line, operator, name)

    @property
    def location(self) -> str | None:
        return self.file and f"{self.file}:{self.line}"

    @property
    def exhaustion(self) -> str | None:
        """Tell a removed device, or a lack of memory, from an error in an operator."""
        if self.code in GPU_RESETS:
            return DEVICE_REMOVED
        return OUT_OF_MEMORY if self.code == NO_MEMORY or _OUT_OF_MEMORY.search(self.text) else None

    def is_same(self, other: "Raised") -> bool:
        """Compare code, stage and source location, since one HRESULT covers dozens of faults."""
        # Line numbers change between onnxruntime releases, so they count only within one.
        places = [(self.file, other.file)]
        places += [(self.line, other.line)] if self.onnxruntime == other.onnxruntime else []
        same_place = all(ours == theirs for ours, theirs in places if ours and theirs)
        return same_place and (self.code, self.stage) == (other.code, other.stage)

    def __str__(self) -> str:
        stage, code = _STAGES.get(self.stage, ""), named_hresult(self.text) or self.code
        if not code:
            return f"raised{stage}: {one_line(self.text, 300)}"
        node = f", in the {self.operator} node {shortened(self.node or '', 200)!r}"
        place = f", at {self.location}" if self.location else ""
        return f"raised {code}{stage}{node if self.operator else ''}{place}"
