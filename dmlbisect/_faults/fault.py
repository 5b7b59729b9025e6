"""An entry of the catalogue."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import onnx.parser
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, helper

from .._model import graph
from .._model.inputs.arrays import Arrays
from .._util import Version, listed
from .kernels import has_kernel
from .observed import ObservedScope
from .rule import NO_REWRITE, Matcher, Rule
from .rule import Rewrite as Rewrite

Effect = Literal["wrong", "error", "crash"]
NEWEST = ("1.15.4", "1.24.4")
REFERENCE = "onnx.reference"
_WORDS = {  # as an English Windows has them
    "80070057": "The parameter is incorrect",
    "887A0005": "The GPU device instance has been suspended",
}
_PROVIDER = "onnxruntime/core/providers/dml"
_FOLDERS = {
    "core": "onnxruntime/core",
    "helper": f"{_PROVIDER}/OperatorAuthorHelper",
    "src": f"{_PROVIDER}/DmlExecutionProvider/src",
}
OWNERS = {
    "onnxruntime": "The cause is in onnxruntime, so no DLL is likely to help.",
    "directml": "The cause seems to be in DirectML.dll.",
    "shader": "The cause is a shader's arithmetic. That may be the doing of the software device "
    "on which it was measured, so a GPU may be right.",
    "model": "The model is not valid ONNX, which the CPU lets pass.",
    "precision": "It is the model's precision. The CPU is right only since it computes in fp32.",
    "unspecified": "ONNX leaves this open, so DirectML differs from the CPU and neither is wrong.",
}


@dataclass(frozen=True)
class InRuntime:
    """The place of a cause in onnxruntime's source."""

    file: str  # It starts with a key of `_FOLDERS`, or else lies among the provider's operators.
    function: str
    inferred: bool = False  # whether the source shows the place, and not quite how it fails

    def __str__(self) -> str:
        is_operator = self.file.partition("/")[0] not in _FOLDERS
        top, rest = (f"src/Operators/{self.file}" if is_operator else self.file).split("/", 1)
        return f"{_FOLDERS[top]}/{rest}, {self.function}{' (probably)' if self.inferred else ''}"


@dataclass(frozen=True)
class Sample:
    """A small model in ONNX's text form. Its inputs are random, except for those in `values`."""

    text: str
    opset: int = 13
    values: Mapping[str, ArrayLike] = field(default_factory=dict)

    @property
    def whole_text(self) -> str:
        contrib = ', "com.microsoft" : 1' if "com.microsoft" in self.text else ""
        domains = f'"" : {self.opset}{contrib}'
        header = f"<ir_version: {8 if self.opset < 19 else 10}, opset_import: [{domains}]>"
        return f"{header}\ng {self.text}"

    def build(self) -> tuple[ModelProto, Arrays]:
        model, random = onnx.parser.parse_model(self.whole_text), np.random.default_rng(0)
        feed = {}
        for value in model.graph.input:
            tensor = value.type.tensor_type
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            shape = [dim.dim_value or 5 for dim in tensor.shape.dim]
            drawn = (
                random.normal(size=shape) if dtype.kind == "f" else random.integers(0, 99, shape)
            )
            feed[value.name] = np.asarray(self.values.get(value.name, drawn)).astype(dtype)
        return model, feed


@dataclass(frozen=True)
class Perhaps:
    """A matcher's answer for a node that has the pattern, but not the entry's effect each time."""

    condition: str = ""  # It follows the words "only if". With none, the fault is certain.
    effect: Effect | None = None  # what happens then, if that is not the entry's effect
    keys: int = 0  # If the condition is one on the length of a text: it takes more keys than this.
    needs_padding: bool = False  # whether the condition is a mask that leaves a position out


@dataclass(frozen=True, kw_only=True)
class KnownFault:
    id: str = ""  # The catalogue fills this in, from the name of the file.
    sentence: str
    effect: Effect
    owner: InRuntime | Literal["directml", "shader", "model", "precision", "unspecified"]
    operators: tuple[str, ...]  # those of the node that `matches` is asked about; empty for any
    matches: Matcher
    fits: Callable[[ObservedScope], object] = bool  # whether any node of a graph can match
    rewrite: Rewrite | None
    # Whether the rewritten node would match again, and is known by the rewrite's mark instead.
    keeps_pattern: bool = False
    spares_shared_buffers: bool = False  # whether it is gone where past and present are one buffer
    is_in_session: bool = False  # whether it shows while a session is made, whatever the inputs
    sample: Sample
    error: str = ""  # the parts of the sample's error that stay the same, with " ... " between them
    second_opinion: str = REFERENCE  # what gives the CPU's result for the sample too
    # Each pair is a DirectML release and an onnxruntime on which the sample shows the fault.
    measured_on: tuple[tuple[str, str], ...] = (NEWEST,)
    last_good: str | None = None  # the DirectML release before the fault, if one is known
    fixed_in: str | None = None  # a DirectML release
    first_runtime: str | None = None
    fixed_in_runtime: str | None = None
    report: str | None = None  # a public one, from a real GPU
    # If the fault depends on the data: the values whose contents on the CPU `matches` looks at,
    # and what those must hold. A scan warns of a fault with `only_if` wherever it has to look.
    watches: Callable[[NodeProto, ObservedScope], list[str]] | None = None
    only_if: str = ""
    # The onnxruntime that is asked about. A node for which it has no kernel can't have the fault.
    runtime: Version | None = field(default=None, compare=False)

    @property
    def rule(self) -> Rule:
        return Rule(self.id, self.sentence, self.is_at, self.rewrite or NO_REWRITE)

    @property
    def ownership(self) -> tuple[str, str | None]:
        """Return a key of `OWNERS`, and for onnxruntime the file and the function."""
        owner = self.owner
        return ("onnxruntime", str(owner)) if isinstance(owner, InRuntime) else (owner, None)

    @property
    def releases(self) -> str:
        limits = {
            "DirectML": {"after": self.last_good, "before": self.fixed_in},
            "onnxruntime": {"from": self.first_runtime, "before": self.fixed_in_runtime},
        }
        spans = {
            name: " and ".join(f"{word} {release}" for word, release in ends.items() if release)
            for name, ends in limits.items()
        }
        words = [f"{name} {span}" for name, span in spans.items() if span]
        return ", with ".join(words) or "every release that was tried"

    @property
    def error_text(self) -> str | None:
        words = _WORDS.get(self.error[-8:])
        return f"{self.error} {words}" if words else self.error or None

    def could_raise(self, code: str | None) -> bool:
        """Tell whether an error with this HRESULT may be this fault's."""
        codes = re.findall(r"\b8[0-9A-F]{7}\b", self.error)
        return not (codes and code) or code in codes

    def described(self, quote: str = "") -> Iterator[tuple[str, str]]:
        """Yield a heading and a sentence for each fact that a reader needs."""
        if self.error_text:
            yield "Error", f"{quote}{self.error_text}{quote}"
        if self.only_if:
            yield "Only if", f"{self.only_if}."
        owner, source = self.ownership
        yield "Whose fault", OWNERS[owner]
        if source:
            yield "Source", f"{quote}{source}{quote}"
        yield "Releases", f"{self.releases}."
        if not (rewrite := self.rewrite):
            yield "Cure", "no rewrite is known, so fix tries other setups."
        else:
            conditions = [condition.of("the node") for condition in rewrite.conditions]
            equal = f", which is equal where {listed(conditions)}" if conditions else ""
            yield "Cure", f"{rewrite.words}{equal}."
        yield "Second opinion", f"{self.second_opinion}."
        yield "On a real GPU", self.report or "we know of no public report."

    def facts(self) -> dict[str, object]:
        names = ("id", "sentence", "effect", "operators", "releases", "last_good", "fixed_in")
        more = ("first_runtime", "fixed_in_runtime", "error_text", "second_opinion", "report")
        return {name: getattr(self, name) for name in (*names, *more)} | {
            **dict(zip(("owner", "source"), self.ownership, strict=True)),
            "only_if": self.only_if or None,
            "fixable": self.rewrite is not None,
            "rewrite": self.rewrite.words if self.rewrite else None,
            "sample": self.sample.whole_text,
        }

    def is_about(self, node: NodeProto) -> bool:
        if not self.operators:
            return True
        known = graph.is_standard(node) or node.domain == "com.microsoft"
        return known and node.op_type in self.operators

    def is_at(self, node: NodeProto, scope: ObservedScope) -> object:
        """Return the matcher's answer, for any node."""
        if self.operators and not (self.is_about(node) and has_kernel(node, scope, self.runtime)):
            return False
        return self.fits(scope) and not self._is_cured(node, scope) and self.matches(node, scope)

    def watched(self, node: NodeProto, scope: ObservedScope) -> list[str]:
        if self.watches and self.is_about(node) and has_kernel(node, scope, self.runtime):
            return [] if self._is_cured(node, scope) else self.watches(node, scope)
        return []

    def _is_cured(self, node: NodeProto, scope: ObservedScope) -> bool:
        return self.keeps_pattern and scope.is_rewritten(node, self.id)

    def affects(self, directml: Version, onnxruntime: Version) -> bool:
        return not (
            (self.last_good and directml <= Version.parse(self.last_good))
            or (self.fixed_in and directml >= Version.parse(self.fixed_in))
            or (self.first_runtime and onnxruntime < Version.parse(self.first_runtime))
            or (self.fixed_in_runtime and onnxruntime >= Version.parse(self.fixed_in_runtime))
        )
