"""What a kit found on one machine, as dmlbisect-result.zip holds it.

That file comes from a stranger. So it is only ever parsed, each part of it has a limit, and its
text is made printable.
"""

import io
import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import AfterValidator, Field, StringConstraints

from .._util import InputError, files, limits
from .._util.stored import parse_stored
from .._util.text import one_line, shortened
from .remedy import Remedy, Rewritten

FORMAT = 1
LOCK = "one lock around every run"  # a remedy beside the named settings
_DATA, _WORDS = "result.json", "result.txt"
_ADVICE = "Give the dmlbisect-result.zip that the kit wrote beside its check.cmd."

Text = Annotated[str, AfterValidator(lambda text: shortened(text, 1000))]
Name = Annotated[str, StringConstraints(max_length=2000)]  # that of a node, which must stay whole
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Release = Annotated[str, StringConstraints(pattern=r"^[0-9A-Za-z.+-]{0,64}$")]
Word = Annotated[str, StringConstraints(pattern=r"^[a-z-]{1,20}$")]
Number = Annotated[int, Field(ge=0, lt=2**32)]


@dataclass(frozen=True)
class Tried:
    """One other way to run the model as it is. It is a setting, or else a release of DirectML."""

    verdict: Word
    setting: Text | None = None
    directml: Release | None = None

    @classmethod
    def of(cls, remedy: Remedy, verdict: str) -> "Tried":
        return cls(verdict, LOCK if remedy.lock else remedy.setting, remedy.directml)

    @property
    def remedy(self) -> Remedy:
        is_lock = self.setting == LOCK
        return Remedy(
            setting=None if is_lock else self.setting, lock=is_lock, directml=self.directml
        )


@dataclass(frozen=True)
class KitNode:
    name: Text
    op_type: Text


@dataclass(frozen=True)
class KitChange:
    fault: Text
    rewrite: Text
    nodes: Annotated[tuple[Name, ...], Field(min_length=1)]


@dataclass(frozen=True)
class KitCure:
    """The changes to the model with which it was good, and the digest of the graph they give."""

    changes: Annotated[tuple[KitChange, ...], Field(min_length=1, max_length=200)]
    graph_sha256: Digest

    @classmethod
    def of(cls, remedy: Remedy) -> "KitCure":
        changes = (KitChange(each.fault, each.rewrite, each.nodes) for each in remedy.rewrites)
        return cls((*changes,), str(remedy.graph_sha256))

    @property
    def remedy(self) -> Remedy:
        rewrites = (Rewritten(each.fault, each.rewrite, each.nodes) for each in self.changes)
        return Remedy(rewrites=(*rewrites,), graph_sha256=self.graph_sha256)


@dataclass(frozen=True)
class Carried:
    """The trial of a cured model that came with the kit."""

    verdict: Word
    file: Text  # from the kit's own folder
    sha256: Digest


@dataclass(frozen=True)
class ModelFinding:
    model: Text
    model_sha256: Digest
    verdict: Word
    reason: Text = ""
    onnxruntime: Release = ""
    directml: Release = ""
    dll_sha256: Digest | None = None
    session: Text = ""
    tried: Annotated[tuple[Tried, ...], Field(max_length=100)] = ()
    guilty: tuple[KitNode, ...] = ()
    cure: KitCure | None = None
    notes: Annotated[tuple[Text, ...], Field(max_length=50)] = ()
    known: Annotated[tuple[Text, ...], Field(max_length=50)] = ()  # faults of the catalogue
    carried: Carried | None = None

    @property
    def fails(self) -> bool:
        return self.verdict in ("wrong", "error", "crash", "hang")


@dataclass(frozen=True)
class GpuFinding:
    index: Number
    name: Text
    vendor_id: Number
    device_id: Number
    driver: Release
    is_default: bool  # whether the application would take it
    models: Annotated[tuple[ModelFinding, ...], Field(max_length=1000)] = ()

    @property
    def is_warp(self) -> bool:
        return (self.vendor_id, self.device_id) == (0x1414, 0x8C)

    @property
    def label(self) -> str:
        return f"{self.name} (driver {self.driver})"


@dataclass(frozen=True)
class KitResult:
    kit: Digest
    tool: Release
    windows: Text
    models: Annotated[tuple[Text, ...], Field(max_length=1000)]  # all that the kit holds
    headline: Text = ""
    running: Text | None = None  # what was being tried, if the kit did not come to its end
    application: Text | None = None  # which DLL the application beside the kit would load
    gpus: Annotated[tuple[GpuFinding, ...], Field(max_length=16)] = ()


def write_result(path: Path, result: KitResult, words: str) -> None:
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr(_DATA, json.dumps({"format": FORMAT, **asdict(result)}, indent=1))
        archive.writestr(_WORDS, words.replace("\n", "\r\n").encode("utf-8-sig", "replace"))
    files.write(path, content.getvalue())


def read_result(path: Path) -> KitResult:
    try:
        limits.require_within(path, limits.KIT_RESULT, _ADVICE)
        with ZipFile(path) as archive, archive.open(_DATA) as member:
            if archive.getinfo(_DATA).compress_type not in (0, ZIP_DEFLATED):
                raise NotImplementedError("it is packed in an unusual way")
            content = member.read(limits.KIT_RESULT + 1)
    except KeyError:
        raise InputError(f"{path} is no result of a kit: it has no {_DATA}.\n{_ADVICE}") from None
    except (OSError, BadZipFile, EOFError, zlib.error, RuntimeError, ValueError) as error:
        why = one_line(getattr(error, "strerror", None) or str(error), 200)
        raise InputError(f"{path} can't be read as a zip: {why}.\n{_ADVICE}") from None
    if len(content) > limits.KIT_RESULT:
        raise InputError(f"{path} unpacks to far more than any result.\n{_ADVICE}")
    return parse_stored(content, path, KitResult, FORMAT, "result of a kit", _ADVICE)
