"""Finds the known faults of a model from its graph alone."""

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import onnx
from onnx import ModelProto, NodeProto
from onnx.external_data_helper import uses_external_data

from .._formats.scan import UNKNOWN_SHAPE, KnownMatch
from .._model import graph
from .._model.checks import checked_graph
from .._model.edit import editable, readable, with_fixed_dims, with_input_shapes
from .._model.external import bring_in, is_large, weight_files
from .._util import InputError
from .._util.paths import usable
from .fault import KnownFault, Perhaps
from .kernels import is_computed_on_the_cpu
from .observed import Observation, Observations, ObservedScope, scopes_of
from .rule import name_of
from .scope import Analysis, NotApplicable, UnknownShape
from .shapes import is_static, shape_of

_SMALL = 1024  # Shapes, axes and scalars are below this many bytes.
# onnxruntime would refuse a model that makes a matcher raise one of these.
_MALFORMED = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class Foreseen:
    """The nodes at which a model has one known fault, under one condition."""

    fault: KnownFault
    doubt: Perhaps
    nodes: tuple[str, ...]


def graph_to_scan(path: Path, free_dims: Mapping[str, int]) -> ModelProto:
    model = with_fixed_dims(checked_graph(path), free_dims)
    _bring_in_small_tensors(model, usable(path))
    return model


@contextmanager
def refusing_corrupt(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_MALFORMED, graphlib.CycleError, onnx.checker.ValidationError):
        raise InputError(f"{path} is corrupt: its graph is not valid.\nExport it again.") from None


def faults_in(
    model: ModelProto,
    faults: Sequence[KnownFault],
    name: str = "",
    observed: Observations | None = None,
) -> list[KnownMatch]:
    return as_matches(foresee(model, faults, observed), name)


def sizes_at(model: ModelProto, shapes: Mapping[str, Sequence[int]]) -> Observations:
    """Return the sizes that a run with such inputs would show, as far as they can be inferred."""
    fixed = with_input_shapes(editable(model), shapes)
    body = Analysis(fixed).implied
    sizes = {v.name: shape_of(v) for v in (*body.input, *body.value_info, *body.output)}
    return {
        name: [Observation(0, cast(tuple[int, ...], shape))]
        for name, shape in sizes.items()
        if is_static(shape)
    }


def as_matches(found: Sequence[Foreseen], name: str) -> list[KnownMatch]:
    """Return the certain matches first."""
    matches = (_match(name, each.fault, each.nodes, each.doubt) for each in found)
    return sorted(matches, key=lambda match: (not match.certain, match.fault))


def foresee(
    model: ModelProto, faults: Sequence[KnownFault], observed: Observations | None = None
) -> list[Foreseen]:
    places: dict[tuple[int, Perhaps], list[str]] = {}
    for scope in scopes_of(readable(model), observed):
        fitting = [(number, fault) for number, fault in enumerate(faults) if fault.fits(scope)]
        about: dict[str, list[int]] = {"Constant": []}  # onnxruntime makes those initializers.
        for node in scope.body.node:
            if (op := node.op_type) not in about:
                about[op] = [n for n, fault in fitting if op in (fault.operators or [op])]
            for number in about[op]:
                if doubt := _foreseen(faults[number], node, scope):
                    places.setdefault((number, doubt), []).append(name_of(node))
    return [Foreseen(faults[n], doubt, (*nodes,)) for (n, doubt), nodes in places.items()]


def _foreseen(fault: KnownFault, node: NodeProto, scope: ObservedScope) -> Perhaps | None:
    try:
        found = fault.is_at(node, scope)
        if not found and fault.only_if and fault.watched(node, scope):
            found = Perhaps(fault.only_if)
    except UnknownShape:
        found = Perhaps(UNKNOWN_SHAPE)
    except NotApplicable:
        return None
    if not found or is_computed_on_the_cpu(node, scope):
        return None
    doubt = found if isinstance(found, Perhaps) else Perhaps()
    if scope.is_main or doubt.condition:
        return doubt
    return Perhaps("that subgraph runs", doubt.effect)


def _match(model: str, fault: KnownFault, nodes: Sequence[str], doubt: Perhaps) -> KnownMatch:
    return KnownMatch(
        model=model,
        fault=fault.id,
        nodes=tuple(nodes),
        effect=doubt.effect or fault.effect,
        certain=not doubt.condition,
        fixable=fault.rewrite is not None,
        why=fault.sentence,
        only_if=doubt.condition or None,
        releases=fault.releases,
        owner=fault.ownership[0],
    )


def _bring_in_small_tensors(model: ModelProto, path: Path) -> None:
    """Load the small external tensors, unless their file is missing, as without Git LFS."""
    with suppress(InputError, OSError):
        if small := list(_small_external_tensors(model)):
            weight_files(path, small)
            for tensor in small:
                bring_in(tensor, path.parent)


def _small_external_tensors(model: ModelProto) -> Iterator[onnx.TensorProto]:
    outside = filter(uses_external_data, graph.all_tensors(model))
    return (tensor for tensor in outside if not is_large(tensor, _SMALL))
